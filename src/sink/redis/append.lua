-- Adds messages to their keys, and their record to the ledger. Redis undoes nothing, so all checks come first.
local call, keys, arguments = redis.call, KEYS, ARGV
local ledger = keys[1]
local token, record, kept_records, seconds, command, field, key_numbers = unpack(arguments, 1, 7)

if string.sub(call('LINDEX', ledger, -1) or '', 1, 8) ~= token then
    return redis.error_reply('LEDGER ' .. ledger .. ' was removed, or a copy of this state writes to it')
end
local wanted = command == 'XADD' and 'stream' or 'list'
for number = 2, #keys do
    local found = call('TYPE', keys[number]).ok
    if found ~= 'none' and found ~= wanted then
        return redis.error_reply('WRONGTYPE the key ' .. keys[number] .. ' is a ' .. found .. ', not a ' .. wanted)
    end
end

-- Each message has one byte in key_numbers. A full server refuses the first write, and none after it.
local byte = string.byte
for index = 1, #key_numbers do
    local key, message = keys[2 + byte(key_numbers, index)], arguments[7 + index]
    if command == 'XADD' then
        call(command, key, '*', field, message)
    else
        call(command, key, message)
    end
end
call('RPUSH', ledger, record)
call('LTRIM', ledger, '-' .. kept_records, -1)
call('EXPIRE', ledger, seconds)
return 0
