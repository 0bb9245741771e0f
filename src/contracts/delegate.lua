-- Makes a child contract. What it does not ask for has no limit of its own, and so follows its ancestors through
-- renewals and amendments.
--
-- Input   chain (the parent's), id, record, budget, ttlMs if it asked for one, caps
-- Result  a view, or a refusal
-- @include terms.lua
-- @once

local parent = loadChain(book, input.chain)
local state, parentExpiresAt = stateOf(parent)
if state ~= ACTIVE then
  return refusal('state_changed')
elseif isCrowded(parent, LIVE_COUNT, input.caps.contracts) then
  return refusal('live_contracts')
end

local child, budget, name = newAccount(input.id), input.budget, input.chain .. input.id
setCeilings(parent, input.ceilings)
local requestsLeft, mutationsLeft = remainingOf(parent)
budget.requests = budget.requests and math.min(budget.requests, requestsLeft)
budget.mutations = budget.mutations and math.min(budget.mutations, mutationsLeft)
narrow(child, budget)
child[EXPIRES_AT] = input.ttlMs and now + input.ttlMs or NEVER

local chain = loadChain(book, name)
enrol(input.id, chain, name)
redis.call('ZADD', DUE, math.min(child[EXPIRES_AT], parentExpiresAt), input.id)
saveBook(book)
return view(chain, input.record)
