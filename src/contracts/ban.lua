-- Bans a tenant, a subject, a workload or one draw, whether or not it has been seen yet.
--
-- Input   id, chain (down to the account), ban, change, forMs unless it is for good
-- Result  the ban's entry
-- @include bans.lua
-- @once
-- @when-full

local account = loadAccount(input.id) or newAccount(input.id)
local entry = impose(input.id, account, input.chain, input.forMs and now + input.forMs or NEVER)
audit()
saveBook(book)
return entry
