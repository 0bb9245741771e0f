-- A tenant's audit stream, which is bounded in length and in age.

local AUDIT_LENGTH, AUDIT_DAYS = 10000, 90

-- By `call`, commit.ts finds a change whose reply it never got.
local function appendAudit(stream, change, call)
  redis.call('XADD', stream, 'MAXLEN', '~', AUDIT_LENGTH, '*', 'change', change, 'call', call)
  redis.call('EXPIRE', stream, AUDIT_DAYS * 86400)
end
