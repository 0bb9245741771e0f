-- Carries a root contract into its draw's next period. The allowances refill when that period starts, not now, so
-- renewing early or twice gains nothing.
--
-- Input   id, offer, change; oneAllowance for a contract that is never refilled
-- Result  a view, or a refusal
-- @include terms.lua
-- @once

local chain, _, record = findContract(input.id)
if not chain or stateOf(chain) ~= ACTIVE then
  return refusal('state_changed')
end

local draw, root = chain[DRAW], chain[ROOT]
if root[EXPIRES_AT] >= root[UNTIL] then
  return refusal('lifetime', draw[REQUESTS_END])
end
openDraw(draw)
local periodEnd = draw[REQUESTS_END]
local nextPeriodEnd = periodEnd + draw[REQUESTS_MS]
local expiresAt = math.min(nextPeriodEnd, root[UNTIL])
if expiresAt <= root[EXPIRES_AT] then
  return view(chain, record), true
end

root[EXPIRES_AT] = expiresAt
if expiresAt > periodEnd then
  if input.oneAllowance then
    restoreWithheld(root, REQUESTS, MAX_REQUESTS)
    restoreWithheld(root, MUTATIONS, MAX_MUTATIONS)
  else
    root[REQUESTS_END], root[MUTATIONS_END] = periodEnd, periodEnd
  end
  draw[EXPIRES_AT] = math.max(draw[EXPIRES_AT], nextPeriodEnd)
end
redis.call('ZADD', DUE, expiresAt, input.id)
remember(input.id)
saveBook(book)
return view(chain, record)
