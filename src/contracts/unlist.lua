-- Takes a tenant with nothing stored off the list, unless a write for it may be on its way.
--
-- KEYS    tenants
-- ARGV    the tag, and how long it must have been left alone
-- @when-full

local listedAt = redis.call('ZSCORE', KEYS[1], ARGV[1])
if listedAt and listedAt + ARGV[2] < now then
  redis.call('ZREM', KEYS[1], ARGV[1])
end
