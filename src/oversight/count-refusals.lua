-- Adds one replica's recent refusals to those of a tenant's contracts, and finds the retry storms.
--
-- KEYS    records, refusals
-- ARGV    JSON list of { account, reasons = { reason = count }, storm = { strikes, refusals, withinMs } or absent }
-- Result  for each entry, the strikes within its window if they reach its limit, and otherwise 0
-- @once
local records, refusals = KEYS[1], KEYS[2]

-- The window is kept in this many slices. A slice leaves it with its first strike, so no strike counts for too long.
local SLICES = 16

local function addStrikes(counts, storm)
  local slices, total = {}, storm.strikes
  for _, slice in ipairs(counts.slices or {}) do
    if slice[1] > now - storm.withinMs then
      slices[#slices + 1] = slice
      total = total + slice[2]
    end
  end
  local last = slices[#slices]
  if last and now - last[1] < storm.withinMs / SLICES then
    last[2] = last[2] + storm.strikes
  else
    slices[#slices + 1] = { now, storm.strikes }
  end
  counts.slices = slices
  return total >= storm.refusals and total or 0
end

local storms, unchanged = {}, true
for i, entry in ipairs(cjson.decode(ARGV[1])) do
  storms[i] = 0
  -- A token can outlive its contract's record, and nothing would ever remove what was written for it.
  if redis.call('HEXISTS', records, entry.account) == 1 then
    local counts = cjson.decode(redis.call('HGET', refusals, entry.account) or '{"reasons":{}}')
    for reason, count in pairs(entry.reasons) do
      counts.reasons[reason] = (counts.reasons[reason] or 0) + count
    end
    if entry.storm then
      storms[i] = addStrikes(counts, entry.storm)
    end
    redis.call('HSET', refusals, entry.account, cjson.encode(counts))
    unchanged = false
  end
end
return cjson.encode(storms), unchanged
