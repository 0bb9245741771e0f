-- Slots. A slot is a count on every account of a chain, and a lease in the tenant's sorted set that says until when.
-- A lease reads: one letter for its kind, the chain's name, a colon, and something unique.
-- @include accounts.lua

-- Listening streams are counted apart from working requests, against the same cap. Any other letter takes no slot.
local COUNTERS = { [string.byte('w')] = OPEN, [string.byte('l')] = LISTENING }
local REAP_LIMIT = 128

local byte, find = string.byte, string.find

local function counterOf(lease)
  return COUNTERS[byte(lease)]
end

local function loadLeaseChains(book, leases)
  local names = {}
  for i = 1, #leases do
    names[i] = sub(leases[i], 2, find(leases[i], ':', 2, true) - 1)
  end
  return loadChains(book, names)
end

-- Why the chain cannot hold one more request, with when it could and the place of the account in the way.
local function obstacleOf(chain, counter)
  local full, slowest, latest = nil, nil, 0
  for place = 1, #chain do
    local account = chain[place]
    if account[RATE_USED] + 1 > account[RATE_COUNT] then
      local at = roomAt(account[RATE_USED], account[RATE_COUNT], account[RATE_MS])
      if at > latest then
        slowest, latest = place, at
      end
    elseif counter and account[counter] >= account[MAX_OPEN] then
      full = place
    end
  end
  if slowest then
    return RATE_EXCEEDED, latest, slowest
  elseif full then
    return IN_FLIGHT_EXCEEDED, 0, full
  end
end

local function hold(chain, counter)
  for place = 1, #chain do
    local account = chain[place]
    if account[RATE_COUNT] < NEVER then
      account[RATE_USED] = account[RATE_USED] + 1
    end
    if counter then
      account[counter] = account[counter] + 1
    end
  end
end

-- Takes leases that have just left the sorted set off their accounts, and returns their chains.
local function vacate(book, leases)
  local chains = loadLeaseChains(book, leases)
  for i = 1, #leases do
    local chain, counter = chains[i], counterOf(leases[i])
    for place = 1, #chain do
      local account = chain[place]
      if account and account[counter] > 0 then
        account[counter] = account[counter] - 1
      end
    end
  end
  return chains
end

-- Frees the slots of lapsed leases and says how many there were. The book must then be saved.
local function reap(book, leasesKey)
  local lapsed = redis.call('ZRANGE', leasesKey, '-inf', now, 'BYSCORE', 'LIMIT', 0, REAP_LIMIT)
  if #lapsed > 0 then
    redis.call('ZREM', leasesKey, unpack(lapsed))
    vacate(book, lapsed)
  end
  return #lapsed
end

-- The batch scripts take two keys for each tenant, and from ARGV[from] on, for each tenant, a count of requests and then
-- `width` arguments a request, the lease first. `step` gets the keys, the leases and the index of the first argument.
local function eachTenant(from, width, step)
  for k = 1, #KEYS, 2 do
    local count, leases = tonumber(ARGV[from]), {}
    for i = 1, count do
      leases[i] = ARGV[from + 1 + (i - 1) * width]
    end
    step(KEYS[k], KEYS[k + 1], leases, from + 1)
    from = from + 1 + count * width
  end
end
