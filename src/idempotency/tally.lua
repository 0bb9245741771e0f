-- A count of bytes that falls as they expire, although Redis runs no script when a key does.
--
-- A tally is a hash from a time to the bytes that expire then, with their `total` and the earliest time, `due`. Callers
-- round their times, so a tally has a few hundred fields however many keys it counts.

local function totalOf(tally)
  local total, due = unpack(redis.call('HMGET', tally, 'total', 'due'))
  if not total or now < tonumber(due) then
    return tonumber(total or 0)
  end

  local fields = redis.call('HGETALL', tally)
  total, due = 0, math.huge
  for i = 1, #fields, 2 do
    local at = tonumber(fields[i])
    if at and at <= now then
      redis.call('HDEL', tally, fields[i])
    elseif at then
      total, due = total + fields[i + 1], math.min(due, at)
    end
  end
  if total > 0 then
    redis.call('HSET', tally, 'total', total, 'due', due)
  else
    redis.call('DEL', tally)
  end
  return total
end

local function lastUntil(key, at)
  if redis.call('PEXPIRETIME', key) < at then
    redis.call('PEXPIREAT', key, at)
  end
end

local function enter(tally, bytes, at)
  if bytes == 0 then
    return
  end
  redis.call('HINCRBY', tally, 'total', bytes)
  if redis.call('HINCRBY', tally, at, bytes) == bytes then
    redis.call('HSET', tally, 'due', math.min(at, tonumber(redis.call('HGET', tally, 'due') or at)))
    lastUntil(tally, at)
  end
end

-- Bytes whose time has come are left for totalOf to drop.
local function withdraw(tally, bytes, at)
  if bytes == 0 or at <= now then
    return
  end
  if redis.call('HINCRBY', tally, at, -bytes) <= 0 then
    redis.call('HDEL', tally, at)
  end
  if redis.call('HINCRBY', tally, 'total', -bytes) <= 0 then
    redis.call('DEL', tally)
  end
end
