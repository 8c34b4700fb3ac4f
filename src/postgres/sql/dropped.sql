-- What backend $1 has locked outside the scratch schema in order to drop it or comment on it. Only
-- another session can still see the name of what is dropped.
SELECT found.identity
FROM pg_locks,
     pg_identify_object(coalesce(classid, 'pg_class'::regclass), coalesce(objid, relation), 0) AS found
WHERE pid = $1 AND mode IN ('AccessExclusiveLock', 'ShareUpdateExclusiveLock') AND locktype IN ('relation', 'object')
  AND coalesce(found.schema, CASE WHEN found.type = 'schema' THEN found.name END) !~ '^(@schema$|pg_(toast|temp))'
LIMIT 1
