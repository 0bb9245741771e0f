-- Reads contracts, and changes nothing.
--
-- Input   ids
-- Result  the views of those that are on record
-- @include records.lua
-- @when-full

local names, records, views = {}, {}, {}
for _, stored in ipairs(redis.call('HMGET', RECORDS, unpack(input.ids))) do
  if stored then
    local at = #names + 1
    names[at], records[at] = parseRecord(stored)
  end
end
for i, chain in ipairs(loadChains(book, names)) do
  views[i] = view(chain, records[i])
end
return '[' .. table.concat(views, ',') .. ']'
