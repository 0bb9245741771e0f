-- Runs `main` at most once, and never after its caller has given up.
--
-- A script whose reply was lost is sent again, and a stalled socket can deliver one long after its time-out.
-- The last argument is the caller's deadline. Until then a receipt, the last key, answers a second run; after it, nothing
-- runs. A script that changed nothing says so with a second result, and needs no receipt.
local receipt, deadline = table.remove(KEYS), table.remove(ARGV)
if now >= tonumber(deadline) then
  return { now }
end

-- A second run can carry a later deadline than the first, by as much as the caller's idea of this clock was behind.
local keptUntil = string.format('%d', deadline + 1500)
local earlier = redis.call('GET', receipt)
if earlier then
  return { now, earlier }
end

local result, unchanged = main()
if not unchanged then
  redis.call('SET', receipt, result, 'PXAT', keptUntil)
end
return { now, result }
