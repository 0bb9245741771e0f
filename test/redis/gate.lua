-- Counts a run only if the gate is open.
-- @once
if not redis.call('HGET', KEYS[1], 'open') then
  return 'shut', true
end
return tostring(redis.call('HINCRBY', KEYS[1], 'runs', 1))
