-- What every script that spends has in common: the test of a chain, and the ruling that it returns. verdicts.ts reads it.
-- @include accounts.lua

-- Why a chain cannot be charged (a verdict, a time and a place, or three nils), then its requests and mutations left.
local function appraise(chain, ceilings, cost, mutations)
  -- Nothing in a batch changes a chain's state or terms, so they are worked out once.
  local summary = chain.summary
  if not summary then
    local state, expiresAt = stateOf(chain)
    summary = { state, expiresAt, false }
    chain.summary = summary
    if state == ACTIVE then
      setCeilings(chain, ceilings)
      local refillAt = chain[ROOT][REQUESTS_END]
      summary[3] = pack('<ddddddd', expiresAt, refillAt < expiresAt and refillAt or expiresAt, budgetOf(chain))
    end
  end
  if summary[1] ~= ACTIVE then
    return summary[1], summary[1] == REVOKED and bannedUntil(chain) or 0, 0, 0, 0
  end
  local requestsLeft, mutationsLeft = remainingOf(chain)
  local verdict, at, place = shortageOf(chain, cost, mutations, requestsLeft, mutationsLeft)
  return verdict, at, place, requestsLeft, mutationsLeft
end

-- 82 bytes: verdict, place, time, requests left, mutations left; then expiry, end of the allowance's period, and the
-- budget (in-flight cap, requests, mutations, rate count, rate period), or zeros for a contract that is not active.
local function ruling(chain, verdict, at, place, requestsLeft, mutationsLeft)
  local terms = chain.summary[3] or string.rep('\0', 56)
  return pack('<BBdddc56', verdict or ACTIVE, place or 0, at or 0, requestsLeft, mutationsLeft, terms)
end
