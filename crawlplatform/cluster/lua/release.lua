-- Take a permit back, apply what its request showed of the domain's health, and count it.
local account, permits, window, counts, recent = KEYS[1], KEYS[2], KEYS[3], KEYS[4], KEYS[5]
local domain, permit, arrived_at, epoch = ARGV[1], ARGV[2], ARGV[3], tonumber(ARGV[4])
local strikes, failures, slowdown, pause, cause = ARGV[5], ARGV[6], ARGV[7], tonumber(ARGV[8]), ARGV[9]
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

if epoch == (tonumber(redis.call('HGET', account, 'epoch')) or 0) then
  redis.call('HSET', account, 'strikes', strikes, 'failures', failures, 'slowdown', slowdown)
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
