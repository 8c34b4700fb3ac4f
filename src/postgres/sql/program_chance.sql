-- Runs on a private server for real programs, before and after the tables are made.
--
-- Each session's random() is seeded when it opens. PostgreSQL's UUIDs and pgcrypto's bytes come from
-- the system instead, so they are replaced by functions that draw on random().

CREATE OR REPLACE FUNCTION pg_catalog.leaselab_bytes(count integer) RETURNS bytea LANGUAGE plpgsql STRICT AS $$
DECLARE
    bytes bytea := '';
BEGIN
    WHILE length(bytes) < count LOOP
        bytes := bytes || sha256(float8send(random()) || float8send(random()));
    END LOOP;
    RETURN substr(bytes, 1, count);
END $$;

-- Rises with each call, so that the UUIDs of one millisecond sort as they were made.
CREATE OR REPLACE FUNCTION pg_catalog.leaselab_draws() RETURNS bigint LANGUAGE sql AS $$
    SELECT set_config('leaselab.draws', (coalesce(nullif(current_setting('leaselab.draws', true), ''), '0')::bigint + 1)::text, false)::bigint
$$;

CREATE OR REPLACE FUNCTION pg_catalog.leaselab_uuid() RETURNS uuid LANGUAGE plpgsql AS $$
BEGIN
    RETURN overlay(overlay(encode(leaselab_bytes(16), 'hex') PLACING '4' FROM 13) PLACING '8' FROM 17)::uuid;
END $$;

DO $$
DECLARE
    old record;
BEGIN
    FOR old IN
        SELECT p.oid, pronamespace::regnamespace AS schema, proname AS name, lanname,
               pg_get_function_arguments(p.oid) AS arguments, pg_get_function_result(p.oid) AS result,
               CASE WHEN proname = 'gen_random_bytes' THEN 'leaselab_bytes($1)'
                    WHEN proname <> 'uuidv7' THEN 'leaselab_uuid()'
                    WHEN pronargs = 0 THEN 'leaselab_uuid7()'
                    ELSE 'leaselab_uuid7($1)' END AS call
        FROM pg_proc p JOIN pg_language l ON l.oid = prolang
        WHERE proname IN ('gen_random_uuid', 'uuid_generate_v4', 'uuidv4', 'uuidv7', 'gen_random_bytes')
          AND lanname IN ('internal', 'c')
    LOOP
        -- PostgreSQL calls a built-in by its id, so that must give up its name.
        IF old.lanname = 'internal' THEN
            EXECUTE format('ALTER FUNCTION %s RENAME TO %I', old.oid::regprocedure, 'real_' || old.name);
        END IF;
        EXECUTE format('CREATE OR REPLACE FUNCTION %s.%I(%s) RETURNS %s LANGUAGE sql AS %L',
                       old.schema, old.name, old.arguments, old.result, 'SELECT ' || old.call);
    END LOOP;
END $$;
