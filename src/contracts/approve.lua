-- Activates a pending contract.
--
-- Input   id, record (with the approved scope), budget, ttlMs, lifetimeMs, offer, change
-- Result  a view, or a refusal
-- @include terms.lua
-- @once

local chain, name = findContract(input.id)
if not chain or stateOf(chain) ~= PENDING then
  return refusal('state_changed')
end

stopWaiting(input.id, chain)
narrow(chain[ROOT], input.budget)
activate(input.id, chain, input.ttlMs)
redis.call('HSET', RECORDS, input.id, name .. '\n' .. input.record, 'c' .. idAt(name, DRAW), input.id)
remember(input.id)
announce(input.id)
saveBook(book)
return view(chain, input.record)
