-- What the scripts of one idempotency key share. Each takes the same keys, and JSON as its first argument.
--
--   (none) --claim--> running --complete--> done
--      ^               |   |
--      +-----free------+   +--abandon, or the lease lapses--> unknown --an operator's release--> (none)
--
-- An entry is one string: a line of JSON, and for a done key a line with the response's head and then its body. A lapse
-- writes nothing: `unknown` is an entry that is not done and whose lease has ended. Its owner can therefore still bring
-- the answer.
-- @include tally.lua

local ENTRY, UNSETTLED, STORED, RESERVED, ACCOUNTS, AUDIT = unpack(KEYS)
local input = cjson.decode(ARGV[1])

local VERSION = 1
-- What Redis spends on an entry besides its text.
local OVERHEAD_BYTES = 200

local function roundUp(time, step)
  return math.ceil(time / step) * step
end

-- The entry's first line, decoded, and its whole text. Nothing if the key is free.
local function readEntry()
  local text = redis.call('GET', ENTRY)
  if text then
    local entry = cjson.decode(string.sub(text, 1, string.find(text, '\n', 1, true)))
    assert(entry.version == VERSION, 'the entry was written by a version of admitd with another format')
    entry.bytes = #text + OVERHEAD_BYTES
    return entry, text
  end
end

local function isUnknown(entry)
  return not entry.done and entry.leaseEnd <= now
end

-- The entry, if the caller has claimed it and not yet completed it.
local function ownEntry()
  local entry = readEntry()
  return entry and not entry.done and entry.owner == input.owner and entry
end

-- Takes an entry off the tallies and the index. It must then be written again or deleted.
local function unlist(entry)
  withdraw(STORED, entry.bytes, entry.expiresAt)
  if not entry.done then
    withdraw(RESERVED, entry.reservedBytes, entry.leaseEnd)
    redis.call('ZREM', UNSETTLED, input.id)
  end
end

-- Writes an entry that runs for `leaseMs` more, or with none has stopped. Its retention counts from then.
local function writeEntry(entry, leaseMs, answer)
  entry.version, entry.bytes = VERSION, nil
  entry.leaseEnd = leaseMs and roundUp(now + leaseMs, 100) or now
  entry.reservedBytes = leaseMs and entry.reservedBytes or 0
  entry.expiresAt = roundUp(entry.leaseEnd + entry.retentionMs, math.ceil(entry.retentionMs / 256))

  local text = cjson.encode(entry) .. '\n' .. (answer or '')
  redis.call('SET', ENTRY, text, 'PXAT', entry.expiresAt)
  enter(STORED, #text + OVERHEAD_BYTES, entry.expiresAt)
  if not entry.done then
    enter(RESERVED, entry.reservedBytes, entry.leaseEnd)
    redis.call('ZREMRANGEBYSCORE', UNSETTLED, '-inf', now)
    redis.call('ZADD', UNSETTLED, entry.expiresAt, input.id)
    lastUntil(UNSETTLED, entry.expiresAt)
  end
end
