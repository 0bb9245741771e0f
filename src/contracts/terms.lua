-- How contracts get their terms and their place on record.
-- @include records.lua

-- Makes sure that the draw has a period running, under the offer's limits.
local function openDraw(draw)
  if now >= draw[EXPIRES_AT] then
    draw[REQUESTS], draw[MUTATIONS], draw[REFILLED_AT], draw[UNTIL] = 0, 0, now, 0
    draw[REQUESTS_END], draw[MUTATIONS_END] = now + input.offer.ttlMs, now + input.offer.ttlMs
  end
  draw[EXPIRES_AT] = math.max(draw[EXPIRES_AT], draw[REQUESTS_END])
  if now >= draw[UNTIL] then
    setLimits(draw, input.offer.limits)
  end
end

local function isSlower(count, periodMs, account)
  return count * account[RATE_MS] < account[RATE_COUNT] * periodMs
end

-- Lowers a contract's limits to those that `budget` gives.
local function narrow(account, budget)
  account[MAX_OPEN] = math.min(account[MAX_OPEN], budget.inFlight or NEVER)
  account[MAX_REQUESTS] = math.min(account[MAX_REQUESTS], budget.requests or NEVER)
  account[MAX_MUTATIONS] = math.min(account[MAX_MUTATIONS], budget.mutations or NEVER)
  if budget.rate and isSlower(budget.rate.count, budget.rate.periodMs, account) then
    account[RATE_COUNT], account[RATE_MS] = budget.rate.count, budget.rate.periodMs
  end
end

-- Starts a root contract, with no more than its draw has left of allowance and of time.
local function activate(id, chain, ttlMs)
  local draw, root = chain[DRAW], chain[ROOT]
  openDraw(draw)
  for max, used in pairs({ [MAX_REQUESTS] = REQUESTS, [MAX_MUTATIONS] = MUTATIONS }) do
    local granted = math.min(root[max], math.max(0, draw[max] - draw[used]))
    root[max], root[WITHHELD[used]] = granted, root[max] - granted
  end
  root[STATE], root[EXPIRES_AT], root[UNTIL] = ACTIVE, math.min(now + ttlMs, draw[REQUESTS_END]), now + input.lifetimeMs
  redis.call('ZADD', DUE, root[EXPIRES_AT], id)
end

local function isCrowded(chain, field, caps)
  for place = 1, WORKLOAD do
    if chain[place][field] >= caps[place] then
      return true
    end
  end
  return false
end

local function enrol(id, chain, name)
  addTo(chain, #chain, LIVE_COUNT, 1)
  addTo(chain, DRAW, RECORD_COUNT, 1)
  redis.call('HSET', RECORDS, id, name .. '\n' .. input.record)
  redis.call('ZADD', LIVE, 0, name)
  local newest = tonumber(redis.call('ZRANGE', CREATED, -1, -1, 'WITHSCORES')[2]) or 0
  redis.call('ZADD', CREATED, math.max(newest + 1, now * 1000), id)
end
