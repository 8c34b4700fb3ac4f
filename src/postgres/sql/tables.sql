-- The application's tables, as one JSON array. See contents.rs. A partition counts as part of its parent.
SELECT coalesce(jsonb_agg(jsonb_build_object(
    'oid', c.oid::bigint,
    'name', c.relname,
    'sql', c.oid::regclass::text,
    'columns', ARRAY(
        SELECT jsonb_build_object('name', attname, 'sql', quote_ident(attname), 'kind', CASE
            WHEN t.typname IN ('timestamp', 'timestamptz') THEN 'timestamp'
            WHEN t.typname IN ('json', 'jsonb') THEN 'json'
            WHEN t.typname = 'money' THEN 'other'
            WHEN t.typcategory = 'B' THEN 'boolean'
            WHEN t.typcategory = 'N' THEN 'number'
            WHEN t.typcategory = 'T' THEN 'interval'
            WHEN t.typcategory IN ('S', 'E', 'Z') THEN 'text'
            ELSE 'other' END)
        FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
        WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum),
    -- The primary key, or else a unique index, or else a column that is called id.
    'key', coalesce(
        (SELECT ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = c.oid AND attnum = ANY (indkey) ORDER BY attnum)
         FROM pg_index WHERE indrelid = c.oid AND indisunique AND indpred IS NULL AND indexprs IS NULL
         ORDER BY NOT indisprimary, indexrelid LIMIT 1),
        ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = c.oid AND attname = 'id'))
) ORDER BY c.oid), '[]')::text
FROM pg_class c
WHERE c.relkind IN ('r', 'p') AND NOT c.relispartition AND c.relpersistence <> 't'
  AND pg_has_role(c.relowner, 'USAGE') AND c.relname NOT LIKE 'leaselab%'
