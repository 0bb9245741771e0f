-- A bounded step of one tenant's housekeeping. No decision waits for it: it frees lapsed slots that nobody has asked for,
-- writes down states that are already true, and forgets what is no longer needed.
--
-- Input   retentionMs and keep: for how long contracts that are over stay on record, and how many at most
-- Result  {lapsed, expired: the records of contracts that ran out, more, empty}
-- @include ../admission/leases.lua
-- @include bans.lua
-- @when-full

local STEP = 32
local lapsed, expired = reap(book, LEASES), {}

local function reviewContract(id)
  local chain, name, record = findContract(id)
  local state, expiresAt = stateOf(chain)
  if chain[#chain][STATE] > PENDING then
    -- Its subtree came up earlier in this step.
    return
  elseif state <= PENDING then
    redis.call('ZADD', DUE, expiresAt, id)
    return
  elseif state == EXPIRED then
    expired[#expired + 1] = record
  end
  retire(id, chain, name, state == UNKNOWN and ENDED or state)
end

-- Until they are retired, the contracts that went with a ban or an ancestor keep their places, or their memory. All the
-- subtrees of one step share its room.
local room = STEP
local function reviewSubtree(member)
  if room == 0 then
    return
  end
  local name, from = string.match(member, '^s(.*):(.*)$')
  local names = redis.call('ZRANGE', LIVE, '(' .. from, '(' .. name .. '~', 'BYLEX', 'LIMIT', 0, room)
  redis.call('ZREM', DUE, member)
  for _, below in ipairs(names) do
    reviewContract(sub(below, -ID_LENGTH))
  end
  room = room - #names
  if room == 0 then
    watchSubtree(name, names[#names])
  end
end

-- An account stays while a contract on record names it, a ban is on it, or it remembers spending in a running period.
local function reviewAccount(id)
  redis.call('ZREM', DUE, 'a' .. id)
  local account = loadAccount(id)
  if not account then
    return
  elseif account[BANNED_UNTIL] > now then
    return watchAccount(id, account[BANNED_UNTIL])
  end
  redis.call('HDEL', BANS, id)
  if account[RECORD_COUNT] > 0 then
    return
  end

  local neededUntil = math.max(
    account[REQUESTS] > 0 and account[REQUESTS_END] or 0,
    account[MUTATIONS] > 0 and account[MUTATIONS_END] or 0,
    account[OPEN] + account[LISTENING] + account[RATE_USED] > 0 and now + 1000 or 0
  )
  if neededUntil > now then
    return watchAccount(id, neededUntil)
  end
  book.accounts[id] = false
  redis.call('HDEL', ACCOUNTS, id)
  redis.call('HDEL', RECORDS, 'c' .. id)
end

local function forget(id)
  local chain, name = findContract(id)
  addTo(chain, DRAW, RECORD_COUNT, -1)
  for place = 1, DRAW do
    if chain[place][RECORD_COUNT] == 0 then
      watchAccount(idAt(name, place), now)
    end
  end
  book.accounts[id] = false
  redis.call('HDEL', ACCOUNTS, id)
  redis.call('HDEL', RECORDS, id, 'h' .. id)
  redis.call('HDEL', REFUSALS, id)
  redis.call('ZREM', CREATED, id)
  redis.call('ZREM', RETIRED, id)
end

local due = redis.call('ZRANGE', DUE, '-inf', now, 'BYSCORE', 'LIMIT', 0, STEP)
for _, member in ipairs(due) do
  if #member == ID_LENGTH then
    reviewContract(member)
  elseif sub(member, 1, 1) == 's' then
    reviewSubtree(member)
  else
    reviewAccount(sub(member, 2))
  end
end

local surplus = redis.call('ZCARD', RETIRED) - input.keep
local old = math.min(STEP, math.max(surplus, redis.call('ZCOUNT', RETIRED, '-inf', now - input.retentionMs)))
for _, id in ipairs(old > 0 and redis.call('ZRANGE', RETIRED, 0, old - 1) or {}) do
  forget(id)
end
saveBook(book)

return string.format(
  '{"lapsed":%d,"expired":[%s],"more":%s,"empty":%s}',
  lapsed,
  table.concat(expired, ','),
  tostring(lapsed == REAP_LIMIT or redis.call('ZCOUNT', DUE, '-inf', now) > 0 or old == STEP),
  tostring(redis.call('EXISTS', ACCOUNTS) == 0)
)
