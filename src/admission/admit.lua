-- Decides a batch of requests, in order. Each one holds (state, slot, rate) and spends (allowances), all or nothing.
-- A request whose body decides comes with a charge of nothing, and so only holds.
--
-- KEYS    accounts and leases, for each tenant
-- ARGV    ceilings as JSON, lease time, then for each tenant a count and, for each request, its lease, cost and mutations
-- Result  the time and the number of lapsed leases freed, then for each request a ruling, as rulings.lua packs it
-- @include leases.lua
-- @include rulings.lua
-- @once

local ceilings, leaseEnd = cjson.decode(ARGV[1]), string.format('%d', now + ARGV[2])
local rulings, ruled, lapsed, changed = { '' }, 1, 0, false

eachTenant(3, 3, function(accountsKey, leasesKey, leases, from)
  local book = openBook(accountsKey)
  local chains = loadLeaseChains(book, leases)
  local taken, takenCount, admitted, reaped = {}, 0, false, nil

  for i = 1, #leases do
    local chain, lease, counter = chains[i], leases[i], counterOf(leases[i])
    local cost, mutations = ARGV[from + i * 3 - 2] + 0, ARGV[from + i * 3 - 1] + 0
    local verdict, at, place, requestsLeft, mutationsLeft = appraise(chain, ceilings, cost, mutations)
    if not verdict then
      verdict, at, place = obstacleOf(chain, counter)
    end
    if verdict == IN_FLIGHT_EXCEEDED and not reaped then
      reaped = reap(book, leasesKey)
      verdict, at, place = obstacleOf(chain, counter)
    end

    if not verdict then
      hold(chain, counter)
      spend(chain, cost, mutations)
      admitted, requestsLeft, mutationsLeft = true, requestsLeft - cost, mutationsLeft - mutations
      if counter then
        taken[takenCount + 1], taken[takenCount + 2], takenCount = leaseEnd, lease, takenCount + 2
      end
    end
    ruled = ruled + 1
    rulings[ruled] = ruling(chain, verdict, at, place, requestsLeft, mutationsLeft)
  end

  if takenCount > 0 then
    redis.call('ZADD', leasesKey, unpack(taken))
  end
  if admitted or (reaped or 0) > 0 then
    saveBook(book)
    lapsed, changed = lapsed + (reaped or 0), true
  end
end)

rulings[1] = pack('<dd', now, lapsed)
return table.concat(rulings), not changed
