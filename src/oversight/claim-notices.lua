-- Claims the pending contracts of one tenant whose notice is due. The pending set is the outbox, so a contract and the
-- duty to tell of it come and go in one step. A claim that is never settled lapses, and another replica takes it over.
--
-- KEYS    pending, notices
-- ARGV    how long a claim lasts, and how many to claim at most
-- Result  {claimed: account ids, nextAt: when to look again, if ever}
-- @once
local pending, notices = KEYS[1], KEYS[2]

-- A contract leaves both sets together, so if they are of one size nothing is new.
if redis.call('ZCARD', pending) > redis.call('ZCARD', notices) then
  for _, id in ipairs(redis.call('ZDIFF', 2, pending, notices)) do
    redis.call('ZADD', notices, now, id)
  end
end

local claimed = redis.call('ZRANGE', notices, '-inf', now, 'BYSCORE', 'LIMIT', 0, ARGV[2])
for _, id in ipairs(claimed) do
  redis.call('ZADD', notices, now + ARGV[1], id)
end

local nextAt = redis.call('ZRANGE', notices, '-inf', '(+inf', 'BYSCORE', 'LIMIT', 0, 1, 'WITHSCORES')[2]
return cjson.encode({ claimed = #claimed > 0 and claimed or nil, nextAt = tonumber(nextAt) }), #claimed == 0
