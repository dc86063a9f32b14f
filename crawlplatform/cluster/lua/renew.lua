-- Extend the permit ARGV[1] to ARGV[2] seconds from now, because its request is still in flight.
local clock = redis.call('TIME')
redis.call('ZADD', KEYS[1], 'XX', clock[1] + clock[2] / 1e6 + ARGV[2], ARGV[1])
