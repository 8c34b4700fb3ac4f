-- Moves each of the application's sequences to a range of its own. In new tables every id is 1. After
-- this, two columns hold the same number only if one was copied from the other.
SELECT setval(seqrelid, coalesce(pg_sequence_last_value(seqrelid), seqstart) + 1009 * nth)
FROM (SELECT pg_sequence.*, row_number() OVER (ORDER BY seqrelid) AS nth
      FROM pg_sequence JOIN pg_class ON pg_class.oid = seqrelid
      WHERE pg_has_role(relowner, 'USAGE') AND relname NOT LIKE 'leaselab%' AND seqincrement > 0) AS own
WHERE seqmax - 1009 * (nth + 1) > coalesce(pg_sequence_last_value(seqrelid), seqstart)
