-- Give a subject a good or a bad mark, and return its cool-down. standing.py has the same rules.
local standing = KEYS[1]
local fault, first, longest, smoothing = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4])

local clock = redis.call('TIME')
local now = clock[1] + clock[2] / 1e6
local score, strikes, cool_at = unpack(redis.call('HMGET', standing, 'score', 'strikes', 'cool_at'))
score, strikes, cool_at = (tonumber(score) or 1) * (1 - smoothing), tonumber(strikes) or 0, tonumber(cool_at) or 0

if fault == '' then
  cool_at = 0
  redis.call('HSET', standing, 'score', score + smoothing, 'strikes', 0, 'cool_at', 0, 'fault', '')
elseif now >= cool_at then
  cool_at = now + math.min(first * 2 ^ math.min(strikes, 20), longest)
  redis.call('HSET', standing, 'score', score, 'strikes', strikes + 1, 'cool_at', cool_at, 'fault', fault)
end
redis.call('EXPIRE', standing, ARGV[5])
return tostring(math.max(cool_at - now, 0))
