-- Give a permit for a domain, or say how long to wait. ledger.py has the conditions.
local account, permits, window, line, due = KEYS[1], KEYS[2], KEYS[3], KEYS[4], KEYS[5]
local job, permit = ARGV[1], ARGV[2]
local interval, concurrency = tonumber(ARGV[3]), tonumber(ARGV[4])
local permit_seconds, longest_wait, forget = tonumber(ARGV[5]), tonumber(ARGV[6]), tonumber(ARGV[7])

local clock = redis.call('TIME')
local now = clock[1] + clock[2] / 1e6
local last, paused_until, cause, epoch, strikes, slowdown = unpack(redis.call(
  'HMGET', account, 'last', 'paused_until', 'cause', 'epoch', 'strikes', 'slowdown'))
last, paused_until, slowdown = tonumber(last) or 0, tonumber(paused_until) or 0, slowdown or '1'

if now < paused_until then
  return {'wait', tostring(math.min(paused_until - now, longest_wait)), cause}
end

interval = interval * slowdown
concurrency = math.max(1, math.floor(concurrency / slowdown))
local size = math.max(1, math.floor(1 / interval + 1e-9))
local span = size * interval

redis.call('ZREM', permits, permit) -- in case the reply to this same ask was lost
redis.call('ZREMRANGEBYSCORE', permits, '-inf', now)
redis.call('ZREMRANGEBYSCORE', window, '-inf', now - span)
local full = redis.call('ZCARD', permits) >= concurrency
local oldest = redis.call('ZRANGE', window, -size, -size, 'WITHSCORES')[2]
local ready = math.max(last + interval, oldest and oldest + span or 0)

-- A job that did not come back when it was told to is dead or busy, and loses its place.
for _, absent in ipairs(redis.call('ZRANGEBYSCORE', due, '-inf', now)) do
  redis.call('ZREM', due, absent)
  if absent ~= job then redis.call('ZREM', line, absent) end
end
redis.call('ZADD', line, 'NX', now, job)
local ahead = redis.call('ZRANK', line, job)

if full or ahead > 0 or now < ready then
  local poll = full and math.min((now - last) / 4, 0.1) or 0
  local wait = math.min(math.max(ready - now, poll, 0.001) + ahead * interval, longest_wait)
  redis.call('ZADD', due, now + wait + 0.1, job)
  redis.call('EXPIRE', line, 60)
  redis.call('EXPIRE', due, 60)
  return {'wait', tostring(wait), ''}
end

redis.call('ZREM', line, job)
redis.call('ZREM', due, job)
-- Waking a few milliseconds late is forgiven, or the lateness would add up to a lower rate.
redis.call('HSET', account, 'last', math.max(ready, now - math.min(interval / 4, 0.01)))
redis.call('ZADD', permits, now + permit_seconds, permit)
redis.call('ZADD', window, now, permit)
for _, key in ipairs({account, permits, window}) do
  redis.call('EXPIRE', key, math.ceil(forget + span))
end
return {'permit', string.format('%.6f', now), epoch or '0', strikes or '0', slowdown}
