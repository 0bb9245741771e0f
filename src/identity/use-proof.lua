-- Uses up a DPoP proof. One clock both dates the proof and expires the record of its use, so no replica can take a
-- proof for fresh after Redis has forgotten it.
--
-- KEYS: the proof's key.
-- ARGV: the first and the last moment at which the proof is good; an id for this call, which makes a resend harmless.
-- Returns 'accepted', 'untimely' or 'replayed'.
if now < tonumber(ARGV[1]) or now >= tonumber(ARGV[2]) then
  return 'untimely'
end

local user = redis.call('SET', KEYS[1], ARGV[3], 'NX', 'GET', 'PXAT', ARGV[2])
if user and user ~= ARGV[3] then
  return 'replayed'
end
return 'accepted'
