-- The first thing outside the scratch schema that this session's open transaction has changed, or
-- has locked in order to change.
WITH outside AS (
    SELECT oid, nspname FROM pg_namespace
    WHERE nspname <> '@schema' AND nspname !~ '^pg_(catalog|toast|temp)'),
locks AS MATERIALIZED (SELECT * FROM pg_locks WHERE pid = pg_backend_pid()),
own AS (SELECT pg_current_xact_id_if_assigned()::text::bigint AS xid)

SELECT format('%s.%s', nspname, relname)
FROM locks JOIN pg_class c ON c.oid = relation JOIN outside ON outside.oid = relnamespace
WHERE mode <> 'AccessShareLock'
UNION ALL
-- To create something in a schema locks the schema.
SELECT format('the schema %s', nspname) FROM locks JOIN outside ON outside.oid = objid
WHERE classid = 'pg_namespace'::regclass
UNION ALL
SELECT 'something server-wide (' || catalog || ')'
FROM unnest('{pg_database, pg_authid, pg_auth_members, pg_db_role_setting, pg_tablespace, pg_shdescription,
              pg_default_acl, pg_extension, pg_language, pg_event_trigger, pg_publication, pg_subscription,
              pg_foreign_server, pg_foreign_data_wrapper, pg_user_mapping, pg_largeobject,
              pg_largeobject_metadata}'::regclass[]) AS catalog
WHERE pg_stat_get_xact_tuples_inserted(catalog) + pg_stat_get_xact_tuples_updated(catalog)
    + pg_stat_get_xact_tuples_deleted(catalog) > 0
UNION ALL
SELECT name FROM (
    SELECT format('%s.%s', nspname, relname), c.xmin FROM pg_class c JOIN outside ON outside.oid = relnamespace
    UNION ALL SELECT format('%s.%s', nspname, proname), p.xmin FROM pg_proc p JOIN outside ON outside.oid = pronamespace
    UNION ALL SELECT format('%s.%s', nspname, typname), t.xmin FROM pg_type t JOIN outside ON outside.oid = typnamespace
    UNION ALL SELECT format('the schema %s', n.nspname), n.xmin FROM pg_namespace n JOIN outside USING (oid)
) AS written (name, writer)
CROSS JOIN own, LATERAL (SELECT (writer::text::bigint - own.xid) & 4294967295) AS later (by)
-- A row that this session sees, and whose writer is still running, is its own. The writer may be a
-- subtransaction, whose id comes a little after the transaction's.
WHERE CASE WHEN later.by < 100000 THEN pg_xact_status((own.xid + later.by)::text::xid8) = 'in progress' END
  AND pg_stat_get_xact_tuples_inserted('pg_depend'::regclass) + pg_stat_get_xact_tuples_updated('pg_class'::regclass)
    + pg_stat_get_xact_tuples_updated('pg_proc'::regclass) + pg_stat_get_xact_tuples_updated('pg_type'::regclass)
    + pg_stat_get_xact_tuples_updated('pg_namespace'::regclass)
    + pg_stat_get_xact_tuples_inserted('pg_namespace'::regclass) > 0
LIMIT 1
