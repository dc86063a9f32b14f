-- Take a permit back, apply what its request showed of the domain's health, and count it.
local account, permits, window, counts, recent = KEYS[1], KEYS[2], KEYS[3], KEYS[4], KEYS[5]
local domain, permit, arrived_at, epoch = ARGV[1], ARGV[2], ARGV[3], tonumber(ARGV[4])
local strikes, slowdown, cause = ARGV[5], ARGV[6], ARGV[7]
local pause, in_a_row = tonumber(ARGV[8]), tonumber(ARGV[9])
local outcome, latency, waited = ARGV[10], ARGV[11], ARGV[12]
local forget, keep_counts = tonumber(ARGV[13]), tonumber(ARGV[14])

local clock = redis.call('TIME')
local now = clock[1] + clock[2] / 1e6

local function live_at_least(key, seconds)
  if redis.call('TTL', key) < seconds then redis.call('EXPIRE', key, math.ceil(seconds)) end
end

redis.call('ZREM', permits, permit)
redis.call('ZADD', window, arrived_at, permit)
live_at_least(window, forget)

local current = epoch == (tonumber(redis.call('HGET', account, 'epoch')) or 0)
if (current and redis.call('HINCRBY', account, 'streak', 1) or 1) < in_a_row then
  pause = 0
elseif current then
  redis.call('HSET', account, 'strikes', strikes, 'slowdown', slowdown, 'streak', 0)
  if pause > 0 then redis.call('HINCRBY', account, 'epoch', 1) end
end
if pause > 0 and now + pause > (tonumber(redis.call('HGET', account, 'paused_until')) or 0) then
  redis.call('HSET', account, 'paused_until', now + pause, 'cause', cause)
end
live_at_least(account, pause + forget)

redis.call('HINCRBY', counts, outcome, 1)
redis.call('HINCRBYFLOAT', counts, 'latency', latency)
redis.call('HINCRBYFLOAT', counts, 'waited', waited)
redis.call('EXPIRE', counts, keep_counts)
redis.call('ZADD', recent, now, domain)
redis.call('ZREMRANGEBYSCORE', recent, '-inf', now - keep_counts)
