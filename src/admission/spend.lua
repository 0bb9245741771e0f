-- Charges a request that already holds its slot, once its body has said what it is.
--
-- KEYS    accounts
-- ARGV    ceilings as JSON, the chain's name, cost, mutations
-- Result  a ruling, as rulings.lua packs it
-- @include rulings.lua
-- @once

local book = openBook(KEYS[1])
local chain, cost, mutations = loadChain(book, ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4])

local verdict, at, place, requestsLeft, mutationsLeft = appraise(chain, cjson.decode(ARGV[1]), cost, mutations)
if verdict then
  return ruling(chain, verdict, at, place, requestsLeft, mutationsLeft), true
end
spend(chain, cost, mutations)
saveBook(book)
return ruling(chain, nil, nil, nil, requestsLeft - cost, mutationsLeft - mutations)
