-- @once
return tostring(redis.call('HINCRBY', KEYS[1], 'runs', 1))
