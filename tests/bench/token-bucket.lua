-- A token bucket in a hash. Arguments: the amount, and the window in milliseconds.
-- Returns: 1 if allowed, what remains, and the milliseconds until a retry.
local amount, window = tonumber(ARGV[1]), tonumber(ARGV[2])
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local state = redis.call('HMGET', KEYS[1], 'tokens', 'at')
local tokens = amount
if state[1] then
    tokens = math.min(amount, state[1] + (now - state[2]) * amount / window)
end
if tokens < 1 then
    return {0, 0, math.ceil((1 - tokens) * window / amount)}
end
redis.call('HSET', KEYS[1], 'tokens', tokens - 1, 'at', now)
redis.call('PEXPIRE', KEYS[1], ARGV[2])
return {1, math.floor(tokens - 1), 0}
