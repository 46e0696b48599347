-- Adds a connection's first record to the ledger, in the place of an earlier connection's, and returns all records.
local ledger, record, seconds = KEYS[1], ARGV[1], ARGV[2]
local last = redis.call('LINDEX', ledger, -1)
if last and #last == #record then
    redis.call('RPOP', ledger)
end
redis.call('RPUSH', ledger, record)
if seconds == '0' then
    redis.call('PERSIST', ledger)
else
    redis.call('EXPIRE', ledger, seconds)
end
return redis.call('LRANGE', ledger, 0, -1)
