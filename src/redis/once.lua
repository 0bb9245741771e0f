-- Runs `main` at most once, and never after its caller has given up.
--
-- A client library resends a script whose reply was lost, and a stalled socket can deliver one long after its time-out.
-- The last argument is the caller's deadline. Until then a receipt, the last key, answers a second run; after it, nothing
-- runs. A script that changed nothing says so with a second result, and needs no receipt.
local receipt, deadline = table.remove(KEYS), table.remove(ARGV)
if now >= tonumber(deadline) then
  return { now }
end

local earlier = redis.call('GET', receipt)
if earlier then
  -- Writing it again lets a WAIT on this connection cover the first run too.
  redis.call('SET', receipt, earlier, 'PXAT', deadline)
  return { now, earlier }
end

local result, unchanged = main()
if not unchanged then
  redis.call('SET', receipt, result, 'PXAT', deadline)
end
return { now, result }
