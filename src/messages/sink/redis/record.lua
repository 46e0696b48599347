-- Fails unless the ledger and the keys are as expected. If it is given a record, it then adds that to the ledger.
local ledger = KEYS[1]
local token, wanted_type, record, kept_records, seconds = unpack(ARGV)

if string.sub(redis.call('LINDEX', ledger, -1) or '', 1, 8) ~= token then
    return redis.error_reply('LEDGER ' .. ledger .. ' was removed, or a copy of this state writes to it')
end
for number = 2, #KEYS do
    local found = redis.call('TYPE', KEYS[number]).ok
    if found ~= 'none' and found ~= wanted_type then
        return redis.error_reply('WRONGTYPE the key ' .. KEYS[number] .. ' is a ' .. found .. ', not a ' .. wanted_type)
    end
end

if record then
    redis.call('RPUSH', ledger, record)
    redis.call('LTRIM', ledger, '-' .. kept_records, -1)
    if seconds ~= '0' then
        redis.call('EXPIRE', ledger, seconds)
    end
end
return 0
