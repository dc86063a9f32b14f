-- Create a frontier that holds one entry, which stands for running the spider's start().
local prefix = ARGV[1]
if redis.call('HSETNX', prefix .. 'meta', 'fresh', 0) == 1 then
  redis.call('HSET', prefix .. 'entries', 'start', ' 0 ')
  redis.call('RPUSH', prefix .. 'queue: 0', 'start ')
  redis.call('ZADD', prefix .. 'queue:', 0, '0')
  redis.call('ZADD', prefix .. 'ready', 0, '')
end
