-- Note that a domain has answered with a block page, which its status alone did not show.
local account, counts = KEYS[1], KEYS[2]
local counted_as, pause, cause, forget = ARGV[1], tonumber(ARGV[2]), ARGV[3], tonumber(ARGV[4])

local clock = redis.call('TIME')
local now = clock[1] + clock[2] / 1e6

if (tonumber(redis.call('HGET', counts, counted_as)) or 0) > 0 then
  redis.call('HINCRBY', counts, counted_as, -1)
  redis.call('HINCRBY', counts, 'blocks', 1)
end
if pause > 0 and now + pause > (tonumber(redis.call('HGET', account, 'paused_until')) or 0) then
  redis.call('HSET', account, 'paused_until', now + pause, 'cause', cause)
  redis.call('EXPIRE', account, math.ceil(pause + forget))
end
