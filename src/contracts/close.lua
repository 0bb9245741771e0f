-- Ends, denies or revokes a contract, and with it every descendant, in constant time.
--
-- Revoking a root also revokes its siblings and bans the workload from the offer. That holds even if the root is already
-- over, or an agent could dodge a revocation by ending its contract and making another.
--
-- Input   id, state ("ended", "denied" or "revoked"), change; ban and banMs for a revocation
-- Result  {changed, view}, or a refusal
-- @include bans.lua
-- @once
-- @when-full

local chain, name, record = findContract(input.id)
local final = ({ ended = ENDED, denied = DENIED, revoked = REVOKED })[input.state]
if not chain or (final == DENIED and stateOf(chain) ~= PENDING) then
  return refusal('state_changed')
end

local state = stateOf(chain)
local changed = state <= PENDING or (final == REVOKED and state ~= REVOKED)
if changed then
  retire(input.id, chain, name, final)
  remember(input.id)
  if final == REVOKED and #chain == ROOT then
    local untilAt = math.max(chain[DRAW][BANNED_UNTIL], now + input.banMs)
    impose(idAt(name, DRAW), chain[DRAW], sub(name, 1, -ID_LENGTH - 1), untilAt)
  else
    announce(input.id)
  end
  saveBook(book)
end
-- Even with nothing changed this leaves a receipt, so that a repeated call waits for replicas as the first did.
return '{"changed":' .. tostring(changed) .. ',"view":' .. view(chain, record) .. '}'
