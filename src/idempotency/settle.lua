-- Moves a key on behalf of the request that claimed it. For anyone else, and for a key that is gone, it changes nothing,
-- so it is safe to run twice or late.
--
-- Input   id, owner and a move:
--           renew     with leaseMs
--           complete  with the answer as the second argument
--           abandon   the origin may have acted
--           free      the origin did not act; under a contract, with the chain's name, and the cost and mutations to refund
-- @include ../admission/accounts.lua
-- @include entries.lua
-- @when-full

local entry = ownEntry()
-- A renewal that was overtaken must not bring an abandoned key back to `running`.
if not entry or (entry.abandoned and input.move == 'renew') then
  return
end
unlist(entry)

if input.move == 'renew' then
  writeEntry(entry, input.leaseMs)
elseif input.move == 'complete' then
  entry.done, entry.about = true, nil
  writeEntry(entry, nil, ARGV[2])
elseif input.move == 'abandon' then
  entry.abandoned = true
  writeEntry(entry)
else
  if input.chain then
    local book = openBook(ACCOUNTS)
    refund(loadChain(book, input.chain), input.cost, input.mutations, entry.claimedAt)
    saveBook(book)
  end
  if entry.retaken then
    -- This attempt did nothing, but an earlier one may have.
    entry.owner, entry.abandoned = nil, true
    writeEntry(entry)
  else
    redis.call('DEL', ENTRY)
  end
end
