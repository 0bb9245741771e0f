-- Claims a key and charges its write, all or nothing; or says what became of the key's first write, free of charge.
--
-- Input   id, owner, fingerprint, credentials, about, leaseMs, retentionMs, reservedBytes, capBytes, retakeUnknown, and
--         under a contract its chain's name, cost and mutations. The second argument is then the ceilings.
-- Result  a word and a newline; under a contract a ruling, as rulings.lua packs it; after "done", the stored answer
-- @include ../admission/rulings.lua
-- @include entries.lua
-- @once

local entry, text = readEntry()
local outcome
if not entry then
  outcome = totalOf(STORED) + totalOf(RESERVED) >= input.capBytes and 'full' or 'claimed'
elseif entry.fingerprint ~= input.fingerprint then
  outcome = 'reused'
elseif entry.credentials ~= input.credentials then
  outcome = 'foreign'
elseif entry.done then
  outcome = 'done'
elseif isUnknown(entry) then
  outcome = input.retakeUnknown and 'claimed' or 'unknown'
else
  outcome = 'running'
end

local standing = ''
if input.chain then
  local book = openBook(ACCOUNTS)
  local chain, cost, mutations = loadChain(book, input.chain), 0, 0
  if outcome == 'claimed' then
    cost, mutations = input.cost, input.mutations
  end
  local verdict, at, place, requestsLeft, mutationsLeft = appraise(chain, cjson.decode(ARGV[2]), cost, mutations)
  if verdict then
    return 'refused\n' .. ruling(chain, verdict, at, place, requestsLeft, mutationsLeft), true
  elseif outcome == 'claimed' then
    spend(chain, cost, mutations)
    saveBook(book)
  end
  standing = ruling(chain, nil, nil, nil, requestsLeft - cost, mutationsLeft - mutations)
end

if outcome ~= 'claimed' then
  local answer = outcome == 'done' and sub(text, string.find(text, '\n', 1, true) + 1) or ''
  return outcome .. '\n' .. standing .. answer, true
end

if entry then
  unlist(entry)
end
writeEntry({
  owner = input.owner,
  fingerprint = input.fingerprint,
  credentials = input.credentials,
  about = input.about,
  claimedAt = now,
  retaken = entry and true,
  retentionMs = input.retentionMs,
  reservedBytes = input.reservedBytes,
}, input.leaseMs)
return 'claimed\n' .. standing
