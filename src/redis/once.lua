-- Runs `main` at most once, and never after its caller has given up.
--
-- A script whose reply was lost is sent again, and a stalled socket can deliver one long after its time-out.
-- The last two arguments are the caller's deadline, and 1 if it has sent this before. Until the deadline a receipt, the
-- last key, answers a second run; after it, nothing runs. A script that changed nothing says so with a second result, and
-- needs no receipt, unless an earlier copy may yet arrive and decide otherwise.
local receipt = table.remove(KEYS)
local isResent = table.remove(ARGV) == '1'
local deadline = table.remove(ARGV)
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
if isResent or not unchanged then
  redis.call('SET', receipt, result, 'PXAT', keptUntil)
end
return { now, result }
