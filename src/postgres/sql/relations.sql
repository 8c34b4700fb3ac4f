-- The tables and sequences that make up a queue's state: on the private server all that the lab
-- owns, elsewhere those of the scratch schema $1.
SELECT format('%I.%I', n.nspname, c.relname) AS name,
       c.relname::text AS own_name,
       coalesce((SELECT relname FROM pg_depend JOIN pg_class ON pg_class.oid = refobjid
                 WHERE classid = 'pg_class'::regclass AND objid = c.oid AND c.relkind = 'S' AND deptype IN ('a', 'i')),
                c.relname)::text AS table_name,
       c.relkind = 'S' AS is_sequence,
       c.relpersistence = 'u' AS is_unlogged,
       (SELECT seqincrement FROM pg_sequence WHERE seqrelid = c.oid AND c.relname <> 'leaselab_random') AS increment,
       (SELECT string_agg(quote_ident(attname), ', ' ORDER BY attnum)
        FROM pg_attribute
        WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND attgenerated = '') AS columns,
       -- The triggers and rules that this session would fire, each as it is written after ENABLE.
       ARRAY(SELECT CASE mode WHEN 'A' THEN 'ALWAYS ' WHEN 'R' THEN 'REPLICA ' ELSE '' END || name
             FROM (SELECT 'TRIGGER ' || quote_ident(tgname), tgenabled
                   FROM pg_trigger
                   WHERE tgrelid = c.oid AND NOT tgisinternal AND tgname <> 'leaselab_stop'
                   UNION ALL
                   SELECT 'RULE ' || quote_ident(rulename), ev_enabled
                   FROM pg_rewrite
                   WHERE ev_class = c.oid) AS own (name, mode)
             WHERE mode::text IN ('A', CASE current_setting('session_replication_role') WHEN 'replica' THEN 'R' ELSE 'O' END)
       ) AS triggers
FROM pg_class c
JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind IN ('r', 'S') AND c.relpersistence <> 't' AND c.relname <> 'leaselab_clock'
  AND (n.nspname = $1 OR $2 AND pg_has_role(c.relowner, 'USAGE'))
ORDER BY c.oid
