-- Move a permit in its domain's window to ARGV[2], the time at which its request was sent.
local window, permit, sent_at, ttl = KEYS[1], ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])

local clock = redis.call('TIME')
redis.call('ZADD', window, math.min(sent_at, clock[1] + clock[2] / 1e6), permit)
if redis.call('TTL', window) < ttl then redis.call('EXPIRE', window, math.ceil(ttl)) end
