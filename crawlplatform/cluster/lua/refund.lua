-- Release a permit without a result. Its request, if there was one, has been sent by now.
local permits, window, permit = KEYS[1], KEYS[2], ARGV[1]

local clock = redis.call('TIME')
redis.call('ZREM', permits, permit)
redis.call('ZADD', window, 'XX', 'LT', clock[1] + clock[2] / 1e6, permit)
