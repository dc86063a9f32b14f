-- Recount a response as a block page, which its status did not show, and pause the domain.
local state, counts = KEYS[1], KEYS[2]
local counted_as, pause, cause, state_ttl = ARGV[1], tonumber(ARGV[2]), ARGV[3], tonumber(ARGV[4])

local clock = redis.call('TIME')
local now = clock[1] + clock[2] / 1e6

if (tonumber(redis.call('HGET', counts, counted_as)) or 0) > 0 then
  redis.call('HINCRBY', counts, counted_as, -1)
  redis.call('HINCRBY', counts, 'blocks', 1)
end
if pause > 0 and now + pause > (tonumber(redis.call('HGET', state, 'paused_until')) or 0) then
  redis.call('HSET', state, 'paused_until', now + pause, 'cause', cause)
  redis.call('EXPIRE', state, math.ceil(pause + state_ttl))
end
