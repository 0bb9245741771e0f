-- An operator releases a key whose outcome is unknown, so that its next use runs. The first charge stands.
--
-- Input   id, change, call
-- Result  "released"; or "missing", "running" or "done"
-- @include ../contracts/audit.lua
-- @include entries.lua
-- @once
-- @when-full

local entry = readEntry()
if not (entry and isUnknown(entry)) then
  return not entry and 'missing' or entry.done and 'done' or 'running', true
end
unlist(entry)
redis.call('DEL', ENTRY)
appendAudit(AUDIT, input.change, input.call)
return 'released'
