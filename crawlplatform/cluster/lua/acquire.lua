-- Grant permits for a domain, or say how long to wait. rate_limiter.py lists the conditions.
-- The domain's state is stored under the key `account`, its waiting jobs under `line`, and the time
-- by which each must ask again under `due`. In `window`, a time in the future marks a request that
-- has not been sent yet.
local state, permits, window, waiting_jobs, deadlines = KEYS[1], KEYS[2], KEYS[3], KEYS[4], KEYS[5]
local job, permit = ARGV[1], ARGV[2]
local interval, concurrency = tonumber(ARGV[3]), tonumber(ARGV[4])
local permit_seconds, max_wait, state_ttl = tonumber(ARGV[5]), tonumber(ARGV[6]), tonumber(ARGV[7])
local health_prefix, domain, proxies = ARGV[8], ARGV[9], cjson.decode(ARGV[10])
local healthy_score, health_ttl = tonumber(ARGV[11]), ARGV[12]
local count, batch_seconds, send_seconds = tonumber(ARGV[13]), tonumber(ARGV[14]), tonumber(ARGV[15])
local ids = {permit}
for number = 1, count - 1 do table.insert(ids, permit .. '+' .. number) end

local clock = redis.call('TIME')
local now = clock[1] + clock[2] / 1e6
local last, paused_until, cause, epoch, strikes, slowdown = unpack(redis.call(
  'HMGET', state, 'last', 'paused_until', 'cause', 'epoch', 'strikes', 'slowdown'))
last, paused_until, slowdown = tonumber(last) or 0, tonumber(paused_until) or 0, slowdown or '1'

-- Redis's clock has stepped back. The domain's stored times follow it, or all would wait for it.
if last > now + batch_seconds then
  local step = last - now
  last, paused_until = now, paused_until - step
  redis.call('HSET', state, 'last', last, 'paused_until', paused_until)
  for _, key in ipairs({permits, window, waiting_jobs, deadlines}) do
    for _, member in ipairs(redis.call('ZRANGEBYSCORE', key, now + permit_seconds, '+inf')) do
      redis.call('ZINCRBY', key, -step, member)
    end
  end
end

if now < paused_until then
  return {'wait', tostring(math.min(paused_until - now, max_wait)), cause}
end

-- A request through an unproven proxy is a trial. The hash of a proxy or of a domain names the permit
-- of its last trial, and the set that has this permit for as long as the trial lasts.
local function has_trial(key)
  local set, id = unpack(redis.call('HMGET', key, 'trial_set', 'trial_permit'))
  return id and id ~= permit and (tonumber(redis.call('ZSCORE', set, id)) or 0) > now
end

-- Of the proxies that are up and within their rate limit, choose the least recently used. Prefer
-- one that the domain has not blocked.
local proxy, best_rank, failed_recently, capped_until = '', math.huge, false, math.huge
local is_trial, trial_poll = false, tonumber(ARGV[16])
for _, candidate in ipairs(proxies) do
  local key = health_prefix .. candidate[1]
  local cool_at, used_at, score, answered, fault = unpack(redis.call(
    'HMGET', key, 'cool_at', 'used_at', 'score', 'answered', 'fault'))
  local is_proven = answered and fault == ''
  cool_at, used_at = tonumber(cool_at) or 0, tonumber(used_at) or 0
  if used_at > now + batch_seconds then -- the clock has stepped back
    cool_at, used_at = math.max(cool_at - (used_at - now), 0), now
    redis.call('HSET', key, 'cool_at', cool_at, 'used_at', used_at)
  end
  if now >= cool_at then
    local refused_until = tonumber(redis.call('HGET', key .. ':' .. domain, 'cool_at')) or 0
    local rank = used_at + (now < refused_until and now or 0)
    if now < used_at + candidate[2] then
      capped_until = math.min(capped_until, used_at + candidate[2])
    elseif not is_proven and (has_trial(state) or has_trial(key)) then
      capped_until = math.min(capped_until, now + trial_poll)
    elseif rank < best_rank then
      proxy, best_rank, is_trial = candidate[1], rank, not is_proven
      failed_recently = is_trial or refused_until > 0 or (tonumber(score) or 1) < healthy_score
    end
  end
end
if #proxies > 0 and proxy == '' then
  if capped_until == math.huge then return {'no_proxy'} end
  return {'wait', tostring(math.min(capped_until - now, max_wait)), ''}
end

interval = interval * slowdown
concurrency = math.max(1, math.floor(concurrency / slowdown))
local window_size = math.max(1, math.floor(1 / interval + 1e-9))
local window_seconds = window_size * interval

redis.call('ZREM', permits, unpack(ids)) -- in case this is a retry after a lost reply
redis.call('ZREM', window, unpack(ids))
redis.call('ZREMRANGEBYSCORE', permits, '-inf', now)
redis.call('ZREMRANGEBYSCORE', window, '-inf', now - window_seconds)
local free = concurrency - redis.call('ZCARD', permits)
local full = free <= 0
local oldest = redis.call('ZRANGE', window, -window_size, -window_size, 'WITHSCORES')[2]
local ready = math.max(last + interval, oldest and math.min(oldest, now) + window_seconds or 0)

-- A job that did not ask again in time has crashed or is busy, and loses its place in the queue.
for _, late_job in ipairs(redis.call('ZRANGEBYSCORE', deadlines, '-inf', now)) do
  redis.call('ZREM', deadlines, late_job)
  if late_job ~= job then redis.call('ZREM', waiting_jobs, late_job) end
end
redis.call('ZADD', waiting_jobs, 'NX', now, job)
local ahead = redis.call('ZRANK', waiting_jobs, job)

if full or ahead > 0 or now < ready then
  local poll = full and math.min((now - last) / 4, 0.1) or 0
  local wait = math.min(math.max(ready - now, poll, 0.001) + ahead * interval, max_wait)
  redis.call('ZADD', deadlines, now + wait + 0.1, job)
  redis.call('EXPIRE', waiting_jobs, 60)
  redis.call('EXPIRE', deadlines, 60)
  return {'wait', tostring(wait), ''}
end

redis.call('ZREM', waiting_jobs, job)
redis.call('ZREM', deadlines, job)
if count > 1 then
  local became_due = math.floor(math.min(now - last, batch_seconds) / interval)
  count = math.max(1, math.min(count, free, became_due, window_size - redis.call('ZCARD', window)))
end
if count > 1 then
  last = math.max(last, now - batch_seconds) + count * interval
else
  -- Ignore a few milliseconds of lateness, which would otherwise add up to a lower rate.
  last = math.max(ready, now - math.min(interval / 4, 0.01))
end
redis.call('HSET', state, 'last', last)
for number = 1, count do
  redis.call('ZADD', permits, now + permit_seconds, ids[number])
  redis.call('ZADD', window, now + send_seconds, ids[number])
end
for _, key in ipairs({state, permits, window}) do
  redis.call('EXPIRE', key, math.ceil(state_ttl + window_seconds))
end
local granted_at = string.format('%.6f', now)
if proxy ~= '' then
  redis.call('HSET', health_prefix .. proxy, 'used_at', granted_at)
  redis.call('HINCRBY', health_prefix .. proxy, 'requests', 1)
  redis.call('EXPIRE', health_prefix .. proxy, health_ttl)
end
if is_trial then
  for _, key in ipairs({state, health_prefix .. proxy}) do
    redis.call('HSET', key, 'trial_set', permits, 'trial_permit', permit)
  end
end
local next_in = tostring(last + interval - now)
return {'permit', granted_at, epoch or '0', strikes or '0', slowdown, proxy, failed_recently and 1 or 0, count, next_in}
