-- The budget chain: tenant, subject, workload, draw, root contract, children.
--
-- Every link is an account of one shape, packed into one field of the tenant's hash. A script opens a book on that hash,
-- loads the chains it needs with one HMGET, works on tables, and saves them with one HSET.
-- @include bucket.lua

local ID_LENGTH = 14
-- Stands for "no limit" and "no end". It is the largest round number that Lua prints exactly.
local NEVER = 9e13

-- Places in a chain. A chain's name is its account ids from the subject down; the tenant's id is fixed.
local WORKLOAD, DRAW, ROOT = 3, 4, 5
local TENANT_ID = 'tenant'
local NAME_FORMAT = 'c14c14c14c14c14c14c14c14'

-- What an account has used.
local OPEN, LISTENING, REQUESTS, MUTATIONS, RATE_USED, RATE_AT = 1, 2, 3, 4, 5, 6
-- When its allowances are next refilled, and when one last was.
local REQUESTS_END, MUTATIONS_END, REFILLED_AT = 7, 8, 9
-- Its limits. With a period of 0, which only contracts have, the next refill is the last.
local MAX_OPEN, MAX_REQUESTS, REQUESTS_MS, MAX_MUTATIONS, MUTATIONS_MS, RATE_COUNT, RATE_MS = 10, 11, 12, 13, 14, 15, 16
-- A ban raises an account's EPOCH. A root contract's is the sum of those above it when it was made, so one write revokes
-- any number of contracts, and lifting the ban revives none.
local STATE, EXPIRES_AT, EPOCH, BANNED_UNTIL = 17, 18, 19, 20
-- Fields 21 to 24 belong to records.lua. A root contract needs only two of them, and keeps in the others how much of each
-- allowance it was not given because its draw had too little left.
local WITHHELD = { [REQUESTS] = 22, [MUTATIONS] = 23 }
local FORMAT = '<dddddddddddddddddddddddd'

-- A contract's state, and the other verdicts on a request. verdicts.ts has the same numbers.
local ACTIVE, PENDING, DENIED, REVOKED, ENDED, EXPIRED, UNKNOWN = 0, 1, 2, 3, 4, 5, 6
local REQUESTS_EXHAUSTED, MUTATIONS_EXHAUSTED, RATE_EXCEEDED, IN_FLIGHT_EXCEEDED, LAPSED = 7, 8, 9, 10, 11

local pack, unpackStruct, sub, unpack = struct.pack, struct.unpack, string.sub, unpack

local function restoreWithheld(root, used, max)
  root[max], root[WITHHELD[used]] = root[max] + root[WITHHELD[used]], 0
end

local function refill(account, used, max, ends, periodMs)
  local ended = account[ends]
  if periodMs == 0 then
    restoreWithheld(account, used, max)
  end
  account[used], account[REFILLED_AT] = 0, math.max(account[REFILLED_AT], ended)
  account[ends] = periodMs == 0 and NEVER or ended + (math.floor((now - ended) / periodMs) + 1) * periodMs
end

-- Unpacks an account and brings it up to the present.
local function readAccount(packed)
  local account = { unpackStruct(FORMAT, packed) }
  if now >= account[REQUESTS_END] then
    refill(account, REQUESTS, MAX_REQUESTS, REQUESTS_END, account[REQUESTS_MS])
  end
  if now >= account[MUTATIONS_END] then
    refill(account, MUTATIONS, MAX_MUTATIONS, MUTATIONS_END, account[MUTATIONS_MS])
  end
  if account[RATE_USED] > 0 then
    account[RATE_USED] = drained(account[RATE_USED], account[RATE_AT], account[RATE_COUNT], account[RATE_MS])
  end
  account[RATE_AT] = now
  return account
end

local function openBook(key)
  return { key = key, accounts = {}, chains = {}, read = readAccount, format = FORMAT }
end

local SLOTS_FORMAT = '<ddc176'

local function readSlots(packed)
  return { unpackStruct(SLOTS_FORMAT, packed) }
end

-- A book whose accounts show only OPEN and LISTENING. It is for releases, which are half of all the work.
local function openSlotBook(key)
  return { key = key, accounts = {}, chains = {}, read = readSlots, format = SLOTS_FORMAT }
end

-- Returns the chain for each name. A chain is a list of accounts, with `false` for any that Redis does not have.
local function loadChains(book, names)
  local accounts, chains, result = book.accounts, book.chains, {}
  local fresh, freshCount, wanted, wantedCount = {}, 0, {}, 0
  if accounts[TENANT_ID] == nil then
    accounts[TENANT_ID], wanted[1], wantedCount = false, TENANT_ID, 1
  end
  for i = 1, #names do
    local name = names[i]
    local chain = chains[name]
    if not chain then
      -- Made at its full size, which is much cheaper than growing it. The last value unpacked is only a position.
      local length = #name / ID_LENGTH + 1
      chain = { summary = false, TENANT_ID, unpackStruct(sub(NAME_FORMAT, 1, 3 * length - 3), name) }
      chain[length + 1] = nil
      for place = 2, length do
        local id = chain[place]
        if accounts[id] == nil then
          wantedCount = wantedCount + 1
          accounts[id], wanted[wantedCount] = false, id
        end
      end
      freshCount = freshCount + 1
      chains[name], fresh[freshCount] = chain, chain
    end
    result[i] = chain
  end

  if wantedCount > 0 then
    local packed, read = redis.call('HMGET', book.key, unpack(wanted)), book.read
    for i = 1, wantedCount do
      accounts[wanted[i]] = packed[i] and read(packed[i])
    end
  end
  for i = 1, freshCount do
    local chain = fresh[i]
    for place = 1, #chain do
      chain[place] = accounts[chain[place]]
    end
  end
  return result
end

local function loadChain(book, name)
  return loadChains(book, { name })[1]
end

local function saveBook(book)
  local fields, count, format = {}, 0, book.format
  for id, account in pairs(book.accounts) do
    if account then
      fields[count + 1], fields[count + 2], count = id, pack(format, unpack(account)), count + 2
    end
  end
  if count > 0 then
    redis.call('HSET', book.key, unpack(fields))
  end
end

local function bannedUntil(chain)
  local latest = 0
  for place = 1, DRAW do
    latest = math.max(latest, chain[place] and chain[place][BANNED_UNTIL] or 0)
  end
  return latest
end

local function epochOf(chain)
  return chain[1][EPOCH] + chain[2][EPOCH] + chain[WORKLOAD][EPOCH] + chain[DRAW][EPOCH]
end

-- The state of a chain's last contract, which is over if any above it is, and when it expires.
local function stateOf(chain)
  local expiresAt, state = NEVER, ACTIVE
  for place = #chain, ROOT, -1 do
    local account = chain[place]
    if not account then
      return state > PENDING and state or UNKNOWN, 0
    end
    if state == ACTIVE then
      state = account[STATE]
    end
    if account[EXPIRES_AT] < expiresAt then
      expiresAt = account[EXPIRES_AT]
    end
  end
  if state > PENDING then
    return state, expiresAt
  elseif not (chain[1] and chain[2] and chain[WORKLOAD] and chain[DRAW]) then
    return UNKNOWN, 0
  elseif epochOf(chain) ~= chain[ROOT][EPOCH] then
    return REVOKED, expiresAt
  end
  return now >= expiresAt and EXPIRED or state, expiresAt
end

local function setLimits(account, limits)
  account[MAX_OPEN], account[MAX_REQUESTS], account[REQUESTS_MS] = limits[1], limits[2], limits[3]
  account[MAX_MUTATIONS], account[MUTATIONS_MS] = limits[4], limits[5]
  account[RATE_COUNT], account[RATE_MS] = limits[6], limits[7]
  if account[RATE_USED] > limits[6] then
    account[RATE_USED] = limits[6]
  end
end

-- The new end is counted from the period's start, not from now: a refusal saves nothing, so that would never come.
local function shortenPeriod(account, used, max, ends, oldMs, periodMs)
  account[ends] = (oldMs == 0 and now or account[ends] - oldMs) + periodMs
  if now >= account[ends] then
    refill(account, used, max, ends, periodMs)
  end
end

-- The ceilings of tenant, subject and workload come with each call, so a policy reload applies at once.
local function setCeilings(chain, ceilings)
  for place = 1, WORKLOAD do
    local account, limits = chain[place], ceilings[place]
    if account[REQUESTS_END] > now + limits[3] then
      shortenPeriod(account, REQUESTS, MAX_REQUESTS, REQUESTS_END, account[REQUESTS_MS], limits[3])
    end
    if account[MUTATIONS_END] > now + limits[5] then
      shortenPeriod(account, MUTATIONS, MAX_MUTATIONS, MUTATIONS_END, account[MUTATIONS_MS], limits[5])
    end
    setLimits(account, limits)
  end
end

-- The least that any account in the chain has left of requests and of mutations.
local function remainingOf(chain)
  local requests, mutations = NEVER, NEVER
  for place = 1, #chain do
    local account = chain[place]
    local left = account[MAX_REQUESTS] - account[REQUESTS]
    if left < requests then
      requests = left
    end
    left = account[MAX_MUTATIONS] - account[MUTATIONS]
    if left < mutations then
      mutations = left
    end
  end
  return requests > 0 and requests or 0, mutations > 0 and mutations or 0
end

-- A contract's budget is never wider than its ancestors', whatever has been amended since it was made.
-- Returns in-flight cap, requests, mutations, rate count and rate period.
local function budgetOf(chain)
  local open, requests, mutations, rateCount, rateMs = NEVER, NEVER, NEVER, NEVER, 1
  for place = 1, #chain do
    local account = chain[place]
    if account[MAX_OPEN] < open then
      open = account[MAX_OPEN]
    end
    if account[RATE_COUNT] * rateMs <= rateCount * account[RATE_MS] then
      rateCount, rateMs = account[RATE_COUNT], account[RATE_MS]
    end
    if place >= ROOT then
      if account[MAX_REQUESTS] < requests then
        requests = account[MAX_REQUESTS]
      end
      if account[MAX_MUTATIONS] < mutations then
        mutations = account[MAX_MUTATIONS]
      end
    end
  end
  return open, requests, mutations, rateCount, rateMs
end

-- Which account is short, and when every short one will have been refilled.
local function refilledAt(chain, amount, used, max, ends)
  local short, at = 0, 0
  for place = 1, #chain do
    local account = chain[place]
    if account[used] + amount > account[max] then
      -- A root contract gets more when its draw does, by renewal or by a new contract. A child's own limit is for life.
      local source = chain[math.min(place, DRAW)]
      short, at = place, math.max(at, place <= ROOT and amount <= source[max] and source[ends] or NEVER)
    end
  end
  return at, short
end

-- Why the chain cannot pay, with when it could and the place of the account that is short. Nothing if it can.
-- `requestsLeft` and `mutationsLeft` are from remainingOf.
local function shortageOf(chain, cost, mutations, requestsLeft, mutationsLeft)
  if cost > requestsLeft then
    return REQUESTS_EXHAUSTED, refilledAt(chain, cost, REQUESTS, MAX_REQUESTS, REQUESTS_END)
  elseif mutations > mutationsLeft then
    return MUTATIONS_EXHAUSTED, refilledAt(chain, mutations, MUTATIONS, MAX_MUTATIONS, MUTATIONS_END)
  end
end

local function spend(chain, cost, mutations)
  for place = 1, #chain do
    local account = chain[place]
    account[REQUESTS], account[MUTATIONS] = account[REQUESTS] + cost, account[MUTATIONS] + mutations
  end
end

-- Gives back a charge, but not into a period that never paid it.
local function refund(chain, cost, mutations, chargedAt)
  for place = 1, #chain do
    local account = chain[place]
    if account and chargedAt >= account[REFILLED_AT] then
      account[REQUESTS] = math.max(0, account[REQUESTS] - cost)
      account[MUTATIONS] = math.max(0, account[MUTATIONS] - mutations)
    end
  end
end
