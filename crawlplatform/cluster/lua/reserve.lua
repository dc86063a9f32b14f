-- Reserve the earliest place in a domain's window for a request that already has a permit. Return
-- the time now, and the time from which the request may be sent.
local window, place = KEYS[1], ARGV[1]
local window_size, window_seconds = tonumber(ARGV[2]), tonumber(ARGV[3])
local send_seconds, ttl = tonumber(ARGV[4]), tonumber(ARGV[5])

local clock = redis.call('TIME')
local now = clock[1] + clock[2] / 1e6

redis.call('ZREM', window, place)
local oldest = redis.call('ZRANGE', window, -window_size, -window_size, 'WITHSCORES')[2]
local ready = math.max(now, oldest and oldest + window_seconds or 0)
redis.call('ZADD', window, ready + send_seconds, place)
redis.call('EXPIRE', window, math.ceil(ready - now + window_seconds + ttl))
return {string.format('%.6f', now), string.format('%.6f', ready)}
