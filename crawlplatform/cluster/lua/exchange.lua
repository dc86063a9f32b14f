-- Add, acknowledge, renew and lease requests for one worker. frontier.py describes the keys.
-- A request's children are added in the same step that removes it. So if Redis restarts and loses
-- its last second, some work is repeated but none is lost.
local prefix, domain_prefix, message = ARGV[1], ARGV[2], cjson.decode(ARGV[3])
local meta, seen, entries, ready = prefix .. 'meta', prefix .. 'seen', prefix .. 'entries', prefix .. 'ready'
local leases, tries, suspects = prefix .. 'leases', prefix .. 'tries', prefix .. 'suspects'

if redis.call('EXISTS', meta) == 0 then return false end
local clock = redis.call('TIME')
local now = clock[1] + clock[2] / 1e6
local taken = {}

local never_leased = tonumber(redis.call('HGET', meta, 'fresh')) -- a count of queued requests

-- Redis may evict any key. The checks for that compare the keys with each other, and keep no counts
-- of their own, because a worker of version 0.1.0 would not update those.
local is_damaged = false

-- Without meta the frontier is gone for every worker, so the job starts over.
local function abandon()
  redis.call('DEL', meta)
  return false
end

-- Two keys get a marker, which tells one that was evicted from one that is empty or was made again.
local function has_markers()
  if redis.call('HEXISTS', meta, 'marked') == 1 then
    return redis.call('HEXISTS', entries, 'marker') + redis.call('SISMEMBER', seen, 'marker') == 2
  end
  local is_unused = redis.call('HLEN', meta) == 1
  if is_unused and redis.call('EXISTS', entries) == 0 then return false end
  never_leased = never_leased - 1 -- so that the marker does not count as a remaining request
  redis.call('HSET', meta, 'marked', 1, 'fresh', never_leased)
  redis.call('HSET', entries, 'marker', '')
  redis.call('SADD', seen, 'marker')
  return true
end

local function move_leases(min, max, expiry)
  for _, id in ipairs(redis.call('ZRANGEBYSCORE', leases, min, max)) do
    redis.call('ZADD', leases, expiry, id)
  end
end

-- Every worker calls five times in the span of a lease. After a long silence, Redis's clock may
-- have stepped forward, or Redis was frozen, so live workers get time to renew their leases.
local function allow_for_clock_steps()
  local silence = now - (tonumber(redis.call('HGET', meta, 'clock')) or now)
  if silence < 0 then
    move_leases(now + message.lease_seconds, '+inf', now + message.lease_seconds)
    redis.call('ZUNIONSTORE', ready, 1, ready, 'WEIGHTS', 0) -- every domain is due
  elseif silence > message.lease_seconds / 2 then
    local soon = now + message.lease_seconds / 2
    move_leases('-inf', soon, soon)
  end
end

local function enqueue(id, domain, priority, payload)
  local queue = prefix .. 'queue:' .. domain
  local is_new_list = redis.call('RPUSH', queue .. ' ' .. priority, id .. ' ' .. payload) == 1
  if is_new_list or payload == '' then -- one that is given back may have been an orphan
    local is_new_domain = redis.call('EXISTS', queue) == 0
    local was_unlisted = redis.call('ZADD', queue, -priority, priority) == 1
    local was_unready = redis.call('ZADD', ready, 'NX', now, domain) == 1
    if was_unlisted ~= is_new_list or was_unready ~= is_new_domain then is_damaged = true end
  end
end

-- Record a numbered message. Return false if the one before it never arrived, or Redis has lost it.
local function is_in_sequence(kind, series)
  if series == cjson.null then return true end
  local field, part = kind .. ':' .. series[1], series[2]
  if (tonumber(redis.call('HGET', meta, field)) or 0) < part - 1 then return false end
  redis.call('HSET', meta, field, part)
  return true
end

local function within_budget(name, limit)
  if name == '' then return true end
  if redis.call('HINCRBY', meta, 'spent:' .. name, 1) <= limit then return true end
  redis.call('HSET', meta, 'budget', name .. ' = ' .. limit)
  return false
end

local function give_back(id)
  local entry = redis.call('HGET', entries, id)
  if redis.call('ZREM', leases, id) == 1 and entry then
    local domain, priority = string.match(entry, '^(%S*) (%S+) ')
    if id ~= 'start' and (tonumber(redis.call('HGET', tries, id)) or 0) >= message.suspect_after then
      redis.call('RPUSH', suspects, id)
    else
      enqueue(id, domain, priority, '')
    end
  end
end

local function lease(id)
  local entry = redis.call('HGET', entries, id)
  if not entry then return false end -- a worker finished it after its lease expired
  redis.call('ZADD', leases, now + message.lease_seconds, id)
  table.insert(taken, {id, tonumber(redis.call('HGET', tries, id)) or 0, entry})
  return true
end

local function lease_next(queue, domain, room)
  while room > 0 do
    local priority = redis.call('ZRANGE', queue, 0, 0)[1]
    if not priority then return end
    local list = queue .. ' ' .. priority
    local popped = redis.call('LRANGE', list, 0, room - 1)
    if #popped == 0 then is_damaged = true end
    redis.call('LTRIM', list, room, -1)
    if redis.call('EXISTS', list) == 0 then redis.call('ZREM', queue, priority) end
    for _, each in ipairs(popped) do
      local id, payload = string.match(each, '^(%S+) (.*)$')
      if payload ~= '' then
        redis.call('HSET', entries, id, domain .. ' ' .. priority .. ' ' .. payload)
        never_leased = never_leased - 1
      end
      lease(id)
    end
    room = room - #popped
  end
end

if not has_markers() then return abandon() end
allow_for_clock_steps()

for index, new in ipairs(message.add) do
  local id, domain, priority, _, budget, limit = unpack(new)
  if redis.call('SISMEMBER', seen, id) == 0 and within_budget(budget, limit) then
    redis.call('SADD', seen, id)
    enqueue(id, domain, tostring(priority), ARGV[3 + index])
    never_leased = never_leased + 1
  end
end

if message.budget ~= '' then redis.call('HSETNX', meta, 'budget', message.budget) end

-- start(), and a page with many links, send their requests in numbered batches before they are
-- acknowledged. If Redis has lost a batch, they run again, so that no job lacks those requests.
local lacks_batch = {}
for id, series in pairs(message.batches) do
  lacks_batch[id] = not is_in_sequence('seeding', series)
end
for _, id in ipairs(message.done) do
  if lacks_batch[id] then
    give_back(id)
  else
    redis.call('HDEL', entries, id)
    redis.call('HDEL', tries, id)
    redis.call('ZREM', leases, id)
  end
end
for _, id in ipairs(message.give_back) do give_back(id) end
for _, id in ipairs(message.renew) do
  redis.call('ZADD', leases, 'XX', now + message.lease_seconds, id)
end

-- An expired lease counts as a try, because the request may be what crashed its worker.
if message.want > 0 then
  for _, id in ipairs(redis.call('ZRANGEBYSCORE', leases, '-inf', now, 'LIMIT', 0, 1000)) do
    redis.call('HINCRBY', tries, id, 1)
    give_back(id)
  end
end

-- While a suspect waits, busy workers get no new requests, so that one becomes idle and can run it.
local suspect_first = not message.has_suspect and redis.call('EXISTS', suspects) == 1
if suspect_first and message.idle then
  repeat local id = redis.call('LPOP', suspects) until not id or lease(id)
end

if not suspect_first and message.want > 0 then
  local limit = message.want + message.domains_held
  for _, domain in ipairs(redis.call('ZRANGEBYSCORE', ready, '-inf', now, 'LIMIT', 0, limit)) do
    if #taken >= message.want then break end
    local queue = prefix .. 'queue:' .. domain
    if redis.call('EXISTS', queue) == 0 then is_damaged = true end
    local paused_until = tonumber(redis.call('HGET', domain_prefix .. domain .. ':account', 'paused_until'))
    local room = math.min(message.per_domain - (message.held[domain] or 0), message.want - #taken)
    local ready_at = math.max(now, paused_until or 0)
    if ready_at == now then lease_next(queue, domain, room) end
    if redis.call('EXISTS', queue) == 1 then
      redis.call('ZADD', ready, ready_at, domain)
    else
      redis.call('ZREM', ready, domain)
    end
  end
end

-- A remaining request is queued, leased or a suspect, unless Redis has evicted the key that says so.
-- One that was leased before still has its payload. It gets a new lease, which expires if unused.
local remaining = never_leased + redis.call('HLEN', entries)
local has_orphans = remaining > 0 and redis.call('EXISTS', ready, leases, suspects) == 0
if is_damaged or (has_orphans and remaining >= redis.call('HLEN', entries)) then return abandon() end
for _, id in ipairs(has_orphans and redis.call('HKEYS', entries) or {}) do
  if id ~= 'marker' then redis.call('ZADD', leases, now + message.lease_seconds, id) end
end

redis.call('HSET', meta, 'fresh', never_leased, 'clock', now)
local forgot = not is_in_sequence('turn', message.turn)
return {remaining, redis.call('HGET', meta, 'budget') or '', taken, forgot and 1 or 0, has_orphans and 1 or 0}
