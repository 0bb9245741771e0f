-- Extends a batch of leases and says whether their contracts still stand. A lease is extended even if its contract is
-- over, because a keyed write may go on, and must hold its slot while it does.
--
-- KEYS    accounts and leases, for each tenant
-- ARGV    lease time, then for each tenant a count and its leases
-- Result  for each lease 9 bytes: a verdict, and when the contract expires
-- @include leases.lua
-- @when-full

local leaseEnd, results = string.format('%d', now + ARGV[1]), {}

eachTenant(2, 1, function(accountsKey, leasesKey, leases)
  local chains, extended = loadLeaseChains(openBook(accountsKey), leases), {}
  local held = redis.call('ZMSCORE', leasesKey, unpack(leases))
  for i = 1, #leases do
    local state, expiresAt = stateOf(chains[i])
    results[#results + 1] = pack('<Bd', (held[i] or state ~= ACTIVE) and state or LAPSED, expiresAt)
    extended[i * 2 - 1], extended[i * 2] = leaseEnd, leases[i]
  end
  redis.call('ZADD', leasesKey, 'XX', unpack(extended))
end)
return table.concat(results)
