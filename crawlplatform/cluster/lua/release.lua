-- Release permits whose requests had the same outcome, and update the domain's back-off and counts.
-- The last arguments are pairs: when a request reached the site, and its permit's id.
local state, permits, window, counts, recent = KEYS[1], KEYS[2], KEYS[3], KEYS[4], KEYS[5]
local domain, epoch, strikes, slowdown, cause = ARGV[1], tonumber(ARGV[2]), ARGV[3], ARGV[4], ARGV[5]
local pause, in_a_row = tonumber(ARGV[6]), tonumber(ARGV[7])
local outcome, latency, waited = ARGV[8], ARGV[9], ARGV[10]
local state_ttl, counts_ttl = tonumber(ARGV[11]), tonumber(ARGV[12])

local clock = redis.call('TIME')
local now = clock[1] + clock[2] / 1e6
local ids = {}
for index = 14, #ARGV, 2 do
  table.insert(ids, ARGV[index])
  ARGV[index - 1] = math.min(ARGV[index - 1], now)
end

local function extend_ttl(key, seconds)
  if redis.call('TTL', key) < seconds then redis.call('EXPIRE', key, math.ceil(seconds)) end
end

redis.call('ZREM', permits, unpack(ids))
redis.call('ZADD', window, unpack(ARGV, 13))
extend_ttl(window, state_ttl)

local is_current_epoch = epoch == (tonumber(redis.call('HGET', state, 'epoch')) or 0)
if (is_current_epoch and redis.call('HINCRBY', state, 'streak', 1) or 1) < in_a_row then
  pause = 0
elseif is_current_epoch then
  redis.call('HSET', state, 'strikes', strikes, 'slowdown', slowdown, 'streak', 0)
  if pause > 0 then redis.call('HINCRBY', state, 'epoch', 1) end
end
if pause > 0 and now + pause > (tonumber(redis.call('HGET', state, 'paused_until')) or 0) then
  redis.call('HSET', state, 'paused_until', now + pause, 'cause', cause)
end
extend_ttl(state, pause + state_ttl)

redis.call('HINCRBY', counts, outcome, #ids)
redis.call('HINCRBYFLOAT', counts, 'latency', latency)
redis.call('HINCRBYFLOAT', counts, 'waited', waited)
redis.call('EXPIRE', counts, counts_ttl)
redis.call('ZADD', recent, now, domain)
redis.call('ZREMRANGEBYSCORE', recent, '-inf', now - counts_ttl)
