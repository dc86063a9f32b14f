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

local function enqueue(id, domain, priority, payload)
  local queue = prefix .. 'queue:' .. domain
  if redis.call('RPUSH', queue .. ' ' .. priority, id .. ' ' .. payload) == 1 then
    redis.call('ZADD', queue, -priority, priority)
    redis.call('ZADD', ready, 'NX', now, domain)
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

for index, new in ipairs(message.add) do
  local id, domain, priority, _, budget, limit = unpack(new)
  if redis.call('SISMEMBER', seen, id) == 0 and within_budget(budget, limit) then
    redis.call('SADD', seen, id)
    enqueue(id, domain, tostring(priority), ARGV[3 + index])
    never_leased = never_leased + 1
  end
end

if message.budget ~= '' then redis.call('HSETNX', meta, 'budget', message.budget) end

-- start() sends its requests in numbered batches before it is acknowledged. If Redis has lost a
-- batch, start() runs again, so that no job ends with only some of its start requests.
local fully_seeded = is_in_sequence('seeding', message.seeding)
for _, id in ipairs(message.done) do
  if id == 'start' and not fully_seeded then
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

redis.call('HSET', meta, 'fresh', never_leased)
local remaining, forgot = never_leased + redis.call('HLEN', entries), not is_in_sequence('turn', message.turn)
return {remaining, redis.call('HGET', meta, 'budget') or '', taken, forgot and 1 or 0}
