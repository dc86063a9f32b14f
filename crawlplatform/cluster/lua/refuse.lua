-- Count a refusal that pauses a domain. After enough in a row, list the domain as blocked.
local counts, blocked = KEYS[1], KEYS[2]
local domain, pause, cause = ARGV[1], tonumber(ARGV[2]), ARGV[3]
local in_a_row, max_successes, ttl = tonumber(ARGV[4]), tonumber(ARGV[5]), tonumber(ARGV[6])

local clock = redis.call('TIME')
local now = clock[1] + clock[2] / 1e6
local successes, refusals, earlier_successes, counted_until = unpack(redis.call(
  'HMGET', counts, 'successes', 'refusals', 'successes_then', 'counted_until'))
successes, refusals = tonumber(successes) or 0, tonumber(refusals) or 0

-- Requests that were in flight together count as one refusal.
if now < (tonumber(counted_until) or 0) then return end
if successes - (tonumber(earlier_successes) or 0) > max_successes then refusals = 0 end
redis.call('HSET', counts, 'refusals', refusals + 1, 'successes_then', successes,
  'counted_until', now + pause, 'refused_because', cause)
redis.call('EXPIRE', counts, ttl)
if refusals + 1 >= in_a_row then
  redis.call('ZADD', blocked, now, domain)
  redis.call('ZREMRANGEBYSCORE', blocked, '-inf', now - ttl)
end
