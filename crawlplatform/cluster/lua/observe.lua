-- Record a success or a failure in a health score, and return the seconds of cool-down that are
-- left. health.py has the same rules.
local health, fault = KEYS[1], ARGV[1]
local first_cooldown, max_cooldown, smoothing = tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4])
local min_cooldown = tonumber(ARGV[6])

local clock = redis.call('TIME')
local now = clock[1] + clock[2] / 1e6
local score, strikes, cool_at = unpack(redis.call('HMGET', health, 'score', 'strikes', 'cool_at'))
score, strikes, cool_at = (tonumber(score) or 1) * (1 - smoothing), tonumber(strikes) or 0, tonumber(cool_at) or 0

if fault == '' then
  cool_at = 0
  redis.call('HSET', health, 'score', score + smoothing, 'strikes', 0, 'cool_at', 0, 'fault', '', 'answered', 1)
else
  if now >= cool_at then
    cool_at = now + math.min(first_cooldown * 2 ^ math.min(strikes, 20), max_cooldown)
    redis.call('HSET', health, 'score', score, 'strikes', strikes + 1)
  end
  cool_at = math.max(cool_at, now + min_cooldown)
  redis.call('HSET', health, 'cool_at', cool_at, 'fault', fault)
end
redis.call('EXPIRE', health, ARGV[5])
return tostring(math.max(cool_at - now, 0))
