-- Result  the bytes that a pool has stored
-- KEYS    stored
-- @include tally.lua
-- @when-full

return tostring(totalOf(KEYS[1]))
