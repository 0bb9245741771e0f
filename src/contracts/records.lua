-- What the contract scripts share. Each takes the same keys of one tenant, and one JSON argument.
--
-- Besides contracts, the records hash holds "h" and a contract's id (its history, a line for each change) and "c" and a
-- draw's id (the root contract that `offer:NAME` finds).
-- @include ../admission/accounts.lua
-- @include audit.lua

local ACCOUNTS, LEASES, RECORDS, CREATED, WAITING, LIVE, DUE, RETIRED, BANS, AUDIT, REFUSALS, NOTICES, OWN_AUDIT =
  unpack(KEYS)
local input = cjson.decode(ARGV[1])
local book = openBook(ACCOUNTS)

-- The contracts at or under an account: those that are live, those of them that are pending, and all that are on record.
local LIVE_COUNT, PENDING_COUNT, RECORD_COUNT = 21, 22, 23
-- How far a root contract can be renewed. For a draw, how long an operator's raise keeps the offer from resetting it.
local UNTIL = 24

local HISTORY_BYTES = 16384

local function idAt(name, place)
  return place == 1 and TENANT_ID or sub(name, (place - 2) * ID_LENGTH + 1, (place - 1) * ID_LENGTH)
end

-- An account with nothing used and no limit of its own.
local function newAccount(id)
  local account = {}
  for field = 1, UNTIL do
    account[field] = 0
  end
  account[REQUESTS_END], account[MUTATIONS_END], account[RATE_AT] = NEVER, NEVER, now
  setLimits(account, { NEVER, NEVER, 0, NEVER, 0, NEVER, 1 })
  book.accounts[id] = account
  return account
end

local function parseRecord(stored)
  local split = string.find(stored, '\n', 1, true)
  return sub(stored, 1, split - 1), sub(stored, split + 1)
end

-- A contract's chain, the chain's name and its JSON record; nothing if it is not on record.
local function findContract(id)
  local stored = redis.call('HGET', RECORDS, id)
  if stored then
    local name, record = parseRecord(stored)
    return loadChain(book, name), name, record
  end
end

local function isWhole(chain)
  for place = 1, #chain do
    if not chain[place] then
      return false
    end
  end
  return true
end

-- A contract as records.ts reads it.
local function view(chain, record)
  local state, expiresAt = stateOf(chain)
  local standing = { state = state, expiresAt = expiresAt, bannedUntil = bannedUntil(chain), now = now }
  if isWhole(chain) then
    setCeilings(chain, input.ceilings)
    local slotsLeft = NEVER
    for place = 1, #chain do
      slotsLeft = math.min(slotsLeft, chain[place][MAX_OPEN] - chain[place][OPEN])
    end
    standing.budget = { budgetOf(chain) }
    standing.remaining = { math.max(0, slotsLeft), remainingOf(chain) }
    standing.renewableUntil = chain[ROOT][UNTIL]
  end
  return '{"record":' .. record .. ',"standing":' .. cjson.encode(standing) .. '}'
end

local function refusal(reason, at)
  return cjson.encode({ refused = reason, at = at, now = now }), true
end

local function addTo(chain, lastPlace, field, amount)
  for place = 1, lastPlace do
    if chain[place] then
      chain[place][field] = chain[place][field] + amount
    end
  end
end

local function audit()
  appendAudit(input.bySelf and OWN_AUDIT or AUDIT, input.change, input.call)
end

-- Puts the change into the contract's history. Only committed changes go into the audit stream as well, so that an agent
-- cannot push them out of it.
local function remember(id)
  local history = (redis.call('HGET', RECORDS, 'h' .. id) or '') .. now .. ' ' .. input.change .. '\n'
  if #history > HISTORY_BYTES then
    history = sub(history, string.find(history, '\n', -HISTORY_BYTES, true) + 1)
  end
  redis.call('HSET', RECORDS, 'h' .. id, history)
  if input.call then
    audit()
  end
end

-- Tells every replica to look again at the requests and waiters under an account.
local function announce(id)
  redis.call('PUBLISH', input.channel, input.tag .. id)
end

local function stopWaiting(id, chain)
  if chain[#chain][STATE] == PENDING then
    addTo(chain, WORKLOAD, PENDING_COUNT, -1)
    redis.call('ZREM', WAITING, id)
    redis.call('ZREM', NOTICES, id)
  end
end

-- Has the sweep look at every contract whose chain's name starts with `name` and comes after `from`.
local function watchSubtree(name, from)
  redis.call('ZADD', DUE, now, 's' .. name .. ':' .. (from or name))
end

-- Writes a contract's final state. Its descendants are over with it and stop counting as live, without being visited.
local function retire(id, chain, name, state)
  local account = chain[#chain]
  if account[STATE] <= PENDING then
    stopWaiting(id, chain)
    local counted = true
    for place = ROOT, #chain - 1 do
      counted = counted and chain[place] and chain[place][STATE] == ACTIVE
    end
    if counted then
      if account[LIVE_COUNT] > 1 then
        watchSubtree(name)
      end
      addTo(chain, #chain, LIVE_COUNT, -account[LIVE_COUNT])
    end
    redis.call('ZREM', LIVE, name)
    redis.call('ZREM', DUE, id)
    redis.call('ZADD', RETIRED, now, id)
  end
  account[STATE] = state
end
