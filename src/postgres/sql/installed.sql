-- What has been made on the private server, as statements for the lab to read and never to run.
WITH own AS (SELECT oid, relname, relkind FROM pg_class WHERE pg_has_role(relowner, 'USAGE') AND relname NOT LIKE 'leaselab%')
SELECT pg_get_functiondef(p.oid)
FROM pg_proc p JOIN pg_language l ON l.oid = prolang
WHERE pg_has_role(proowner, 'USAGE') AND prokind IN ('f', 'p') AND proname NOT LIKE 'leaselab%' AND lanname NOT IN ('c', 'internal')
UNION ALL
SELECT format('CREATE TABLE %I (%s)', relname, string_agg(
           concat_ws(' ', quote_ident(attname), format_type(atttypid, atttypmod), 'DEFAULT ' || pg_get_expr(adbin, adrelid)), ', '))
FROM own JOIN pg_attribute ON attrelid = own.oid AND attnum > 0 AND NOT attisdropped
LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
WHERE relkind IN ('r', 'p')
GROUP BY own.oid, relname
UNION ALL
SELECT format('ALTER TABLE %I ADD %s', relname, pg_get_constraintdef(c.oid)) FROM pg_constraint c JOIN own ON own.oid = conrelid
UNION ALL
SELECT format('ALTER TABLE %s ATTACH PARTITION %I', inhparent::regclass, relname) FROM pg_inherits JOIN own ON own.oid = inhrelid WHERE relkind IN ('r', 'p')
UNION ALL
SELECT format('INSERT INTO %I DEFAULT VALUES', relname) FROM own WHERE relkind = 'r' AND pg_relation_size(oid) > 0
UNION ALL
SELECT format('CREATE VIEW %I AS %s', relname, rtrim(pg_get_viewdef(oid), ';')) FROM own WHERE relkind IN ('v', 'm')
UNION ALL
SELECT format('CREATE SEQUENCE %I CACHE %s', relname, seqcache) FROM pg_sequence JOIN own ON own.oid = seqrelid WHERE seqcache > 1
UNION ALL
SELECT pg_get_triggerdef(t.oid) FROM pg_trigger t JOIN own ON own.oid = tgrelid WHERE NOT tgisinternal AND tgname NOT LIKE 'leaselab%'
UNION ALL
SELECT rtrim(pg_get_ruledef(r.oid), ';') FROM pg_rewrite r JOIN own ON own.oid = ev_class WHERE rulename <> '_RETURN'
UNION ALL
SELECT format('CREATE POLICY p ON %I USING (%s)', relname, concat_ws(' AND ', pg_get_expr(polqual, polrelid), pg_get_expr(polwithcheck, polrelid)))
FROM pg_policy JOIN own ON own.oid = polrelid
