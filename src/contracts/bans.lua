-- Bans on the accounts above contracts.
-- @include records.lua

-- Has the sweep look at an account above contracts, which it forgets once nothing depends on it.
local function watchAccount(id, at)
  redis.call('ZADD', DUE, 'LT', at, 'a' .. id)
end

-- Revokes every contract under the account, and refuses new ones until the time given. `name` is that of the chain
-- down to the account.
local function impose(id, account, name, untilAt)
  account[EPOCH], account[BANNED_UNTIL] = account[EPOCH] + 1, untilAt
  local entry = '{"ban":' .. input.ban .. ',"since":' .. now .. ',"until":' .. string.format('%d', untilAt) .. '}'
  redis.call('HSET', BANS, id, entry)
  watchAccount(id, untilAt)
  if account[LIVE_COUNT] > 0 then
    watchSubtree(name)
  end
  announce(id)
  return entry
end

local function loadAccount(id)
  local packed = redis.call('HGET', ACCOUNTS, id)
  book.accounts[id] = book.accounts[id] or (packed and readAccount(packed))
  return book.accounts[id]
end
