-- Stores one replica's report for the current step of each scale. A report replaces the last one whole, so the script
-- is safe to run twice, and one that is lost is made good by the next.
--
-- KEYS    a step of each scale
-- ARGV    the replica; then for each key its report, and when the key expires
for i, key in ipairs(KEYS) do
  redis.call('HSET', key, ARGV[1], ARGV[2 * i])
  redis.call('PEXPIREAT', key, ARGV[2 * i + 1])
end
