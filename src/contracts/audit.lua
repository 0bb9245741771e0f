-- A tenant's audit stream, which is bounded in length and in age.

local AUDIT_LENGTH, AUDIT_DAYS = 10000, 90

local function appendAudit(stream, change)
  redis.call('XADD', stream, 'MAXLEN', '~', AUDIT_LENGTH, '*', 'change', change)
  redis.call('EXPIRE', stream, AUDIT_DAYS * 86400)
end
