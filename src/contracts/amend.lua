-- Sets new limits or a new expiry on an active contract. Raising or extending a root does the same to its draw, so that
-- the whole raise is there to spend. A child stays within its ancestors whatever its own limits say.
--
-- Input   id, budget, ttlMs (from now) if it changes, change
-- Result  a view, or a refusal
-- @include terms.lua
-- @once
-- @when-full

local chain, _, record = findContract(input.id)
if not chain or stateOf(chain) ~= ACTIVE then
  return refusal('state_changed')
end

local contract, budget = chain[#chain], input.budget
local draw = #chain == ROOT and chain[DRAW]
local drawBefore = draw and { unpack(draw) }

local function setAllowance(used, max, limit)
  if limit and draw then
    local lacking = (limit - contract[used]) - (draw[max] - draw[used])
    draw[max] = draw[max] + math.max(0, math.min(lacking, limit - contract[max]))
    contract[WITHHELD[used]] = 0
  end
  contract[max] = limit or contract[max]
end
setAllowance(REQUESTS, MAX_REQUESTS, budget.requests)
setAllowance(MUTATIONS, MAX_MUTATIONS, budget.mutations)

contract[MAX_OPEN] = budget.inFlight or contract[MAX_OPEN]
if budget.rate then
  contract[RATE_COUNT], contract[RATE_MS] = budget.rate.count, budget.rate.periodMs
end

if input.ttlMs then
  local expiresAt = now + input.ttlMs
  -- Renewal must not undo a shortening.
  contract[UNTIL] = expiresAt < contract[EXPIRES_AT] and expiresAt or math.max(contract[UNTIL], expiresAt)
  contract[EXPIRES_AT] = expiresAt
  redis.call('ZADD', DUE, select(2, stateOf(chain)), input.id)
end

if draw then
  draw[MAX_OPEN] = math.max(draw[MAX_OPEN], budget.inFlight or 0)
  if budget.rate and isSlower(draw[RATE_COUNT], draw[RATE_MS], contract) then
    draw[RATE_COUNT], draw[RATE_MS] = contract[RATE_COUNT], contract[RATE_MS]
  end
  if contract[EXPIRES_AT] > draw[EXPIRES_AT] then
    -- More time is not more allowance: the last period grows longer, unless a renewal has already been promised a refill.
    if draw[REQUESTS_END] >= draw[EXPIRES_AT] then
      draw[REQUESTS_END], draw[MUTATIONS_END] = contract[EXPIRES_AT], contract[EXPIRES_AT]
    end
    draw[EXPIRES_AT] = contract[EXPIRES_AT]
  end
  -- Only a raise is kept from the offer's limits. Any other draw goes on following the policy.
  local isRaised = now < draw[UNTIL]
  for limit = MAX_OPEN, RATE_MS do
    isRaised = isRaised or draw[limit] ~= drawBefore[limit]
  end
  if isRaised then
    draw[UNTIL] = math.max(draw[UNTIL], contract[UNTIL])
  end
end

remember(input.id)
announce(input.id)
saveBook(book)
return view(chain, record)
