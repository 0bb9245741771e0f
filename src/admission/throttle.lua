-- Counts one request against several rates, all or none.
--
-- KEYS    a bucket for each rate
-- ARGV    count and period, for each
-- Result  empty, or the milliseconds until every bucket has room
-- @include bucket.lua
-- @once

local levels, waitMs = redis.call('MGET', unpack(KEYS)), 0
for i = 1, #KEYS do
  local count, periodMs = tonumber(ARGV[i * 2 - 1]), tonumber(ARGV[i * 2])
  local used, at = 0, now
  if levels[i] then
    used, at = struct.unpack('<dd', levels[i])
  end
  levels[i] = drained(used, at, count, periodMs)
  if levels[i] + 1 > count then
    waitMs = math.max(waitMs, roomAt(levels[i], count, periodMs) - now)
  end
end
if waitMs > 0 then
  return tostring(waitMs), true
end

for i = 1, #KEYS do
  local emptyInMs = math.ceil((levels[i] + 1) * ARGV[i * 2] / ARGV[i * 2 - 1])
  redis.call('SET', KEYS[i], struct.pack('<dd', levels[i] + 1, now), 'PX', emptyInMs)
end
return ''
