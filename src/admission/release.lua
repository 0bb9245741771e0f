-- Frees a batch of slots. A lease that is already gone changes nothing, so this is safe to run twice or late.
--
-- KEYS    accounts and leases, for each tenant
-- ARGV    for each tenant a count and, for each request, its lease and a refund: empty, or "cost mutations chargedAt" for
--         a request that provably never reached the origin
-- @include leases.lua
-- @when-full

eachTenant(1, 2, function(accountsKey, leasesKey, leases, from)
  local held, count, refunds, call = {}, 0, {}, redis.call
  for i = 1, #leases do
    if call('ZREM', leasesKey, leases[i]) == 1 then
      count = count + 1
      held[count] = leases[i]
      if ARGV[from + i * 2 - 1] ~= '' then
        refunds[count] = ARGV[from + i * 2 - 1]
      end
    end
  end
  if count == 0 then
    return
  end

  local book = next(refunds) and openBook(accountsKey) or openSlotBook(accountsKey)
  local chains = vacate(book, held)
  for i, text in pairs(refunds) do
    local cost, mutations, chargedAt = string.match(text, '(%d+) (%d+) (%d+)')
    refund(chains[i], tonumber(cost), tonumber(mutations), tonumber(chargedAt))
  end
  saveBook(book)
end)
