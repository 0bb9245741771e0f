-- Empties its first key, looks at it again, and counts that in its second.
-- @when-full
redis.call('DEL', KEYS[1])
redis.call('HGET', KEYS[1], 'runs')
return tostring(redis.call('HINCRBY', KEYS[#KEYS], 'runs', 1))
