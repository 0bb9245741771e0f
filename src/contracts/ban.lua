-- Bans a tenant, a subject, a workload or one draw, whether or not it has been seen yet.
--
-- Input   id, chain (down to the account), ban, change, untilAt
-- Result  the ban's entry
-- @include bans.lua
-- @once
-- @when-full

local account = loadAccount(input.id) or newAccount(input.id)
local entry = impose(input.id, account, input.chain, input.untilAt)
audit()
saveBook(book)
return entry
