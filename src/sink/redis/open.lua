-- Adds a connection's first record to the ledger, and returns all records.
local ledger, record, seconds = KEYS[1], ARGV[1], ARGV[2]
redis.call('RPUSH', ledger, record)
redis.call('EXPIRE', ledger, seconds)
return redis.call('LRANGE', ledger, 0, -1)
