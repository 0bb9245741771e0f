-- Puts a tenant on the list. A ban needs this, so it too must work when Redis is full.
--
-- KEYS    tenants
-- ARGV    the tag
-- @when-full

redis.call('ZADD', KEYS[1], now, ARGV[1])
