-- A rate is a bucket that holds `count` requests and empties in `periodMs`.

-- How full a bucket is now, given how full it was at `at`. One whose count has since been lowered was merely full.
local function drained(used, at, count, periodMs)
  used = used < count and used or count
  local left = now > at and used - (now - at) * count / periodMs or used
  return left > 0 and left or 0
end

-- When a bucket that is too full will have room for one more request.
local function roomAt(used, count, periodMs)
  return now + math.ceil((used + 1 - count) * periodMs / count)
end
