-- Each table, view and routine of the user's, with a text that names all that using it can touch.
SELECT c.relname::text AS name,
       c.relkind IN ('r', 'p') AS is_table,
       concat_ws(' ',
           CASE WHEN c.relkind IN ('v', 'm') THEN pg_get_viewdef(c.oid) END,
           (SELECT string_agg(quote_ident(other.relname), ' ')
            FROM pg_inherits JOIN pg_class other ON other.oid IN (inhrelid, inhparent)
            WHERE c.oid IN (inhrelid, inhparent))) AS reads,
       concat_ws(' ',
           (SELECT string_agg(tgfoid::regproc::text, ' ') FROM pg_trigger WHERE tgrelid = c.oid),
           (SELECT string_agg(pg_get_ruledef(oid), ' ') FROM pg_rewrite WHERE ev_class = c.oid),
           (SELECT string_agg(conrelid::regclass::text, ' ') FROM pg_constraint
            WHERE confrelid = c.oid AND (confdeltype NOT IN ('a', 'r') OR confupdtype NOT IN ('a', 'r')))) AS sets_off
FROM pg_class c
WHERE c.relkind IN ('r', 'p', 'v', 'm') AND pg_has_role(c.relowner, 'USAGE')
UNION ALL
SELECT proname::text, false, concat_ws(' ', prosrc, pg_get_function_sqlbody(oid)), ''
FROM pg_proc
WHERE pg_has_role(proowner, 'USAGE') AND proname <> 'leaselab_point'
