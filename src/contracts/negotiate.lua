-- Makes a root contract, active or pending.
--
-- Input   chain (down to the new contract), record, budget, ttlMs, lifetimeMs, offer, caps; pendingMs where it needs
--         approval; reuse to return the draw's current contract if there is one
-- Result  a view, or a refusal
-- @include terms.lua
-- @once

local name = input.chain
local chain, id, drawId = loadChain(book, name), idAt(name, ROOT), idAt(name, DRAW)
if bannedUntil(chain) > now then
  return refusal('banned', bannedUntil(chain))
end

local current, _, currentRecord = findContract(redis.call('HGET', RECORDS, 'c' .. drawId) or '')
local isLive = current and stateOf(current) <= PENDING
-- A denial stands until the request would have lapsed, or a client that polls would ask again and never hear of it.
local isDenied = current and current[ROOT][STATE] == DENIED and now < current[ROOT][EXPIRES_AT]
if input.reuse and (isLive or isDenied) then
  return view(current, currentRecord), true
end

for place = 1, ROOT do
  chain[place] = chain[place] or newAccount(idAt(name, place))
end
if isCrowded(chain, LIVE_COUNT, input.caps.contracts) then
  return refusal('live_contracts')
elseif input.pendingMs and isCrowded(chain, PENDING_COUNT, input.caps.pending) then
  return refusal('pending_contracts')
end

local root = chain[ROOT]
root[EPOCH] = epochOf(chain)
narrow(root, input.offer.budget)
narrow(root, input.budget)
if input.pendingMs then
  root[STATE], root[EXPIRES_AT] = PENDING, now + input.pendingMs
  addTo(chain, WORKLOAD, PENDING_COUNT, 1)
  redis.call('ZADD', WAITING, now, id)
  redis.call('ZADD', DUE, root[EXPIRES_AT], id)
else
  activate(id, chain, input.ttlMs)
end
enrol(id, chain, name)
if not (isLive and input.pendingMs) then
  redis.call('HSET', RECORDS, 'c' .. drawId, id)
end

local result = view(chain, input.record)
saveBook(book)
return result
