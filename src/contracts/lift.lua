-- Lifts whatever bans are in force on some accounts. The contracts that they revoked stay revoked.
--
-- Input   ids, change
-- Result  {}, or a refusal if there was none
-- @include bans.lua
-- @once
-- @when-full

local lifted = false
for _, id in ipairs(input.ids) do
  local account = loadAccount(id)
  if account and account[BANNED_UNTIL] > now then
    account[BANNED_UNTIL], lifted = 0, true
    redis.call('HDEL', BANS, id)
    watchAccount(id, now)
  end
end
if not lifted then
  return refusal('not_banned')
end
audit()
saveBook(book)
return '{}'
