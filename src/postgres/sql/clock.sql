-- The simulated clock: functions that stand in for PostgreSQL's own, so a design's SQL runs unchanged.
-- On the private server they go into pg_catalog, where every search path finds them. On any other
-- they go into the scratch schema, which the search path lists before pg_catalog.

CREATE OR REPLACE FUNCTION @functions.leaselab_time(pinned_ms text) RETURNS timestamptz LANGUAGE plpgsql AS $$
BEGIN
    RETURN timezone('UTC', timestamp '@starts') + interval '1 millisecond'
        * coalesce(nullif(pinned_ms, '')::bigint, pg_sequence_last_value('@schema.leaselab_clock'));
END $$;

CREATE OR REPLACE FUNCTION @functions.clock_timestamp() RETURNS timestamptz LANGUAGE sql AS 'SELECT leaselab_time(NULL)';
CREATE OR REPLACE FUNCTION @functions.timeofday() RETURNS text LANGUAGE sql AS 'SELECT leaselab_time(NULL)::text';

-- The scheduler pins these two when it opens a transaction and when it sends a statement.
CREATE OR REPLACE FUNCTION @functions.now() RETURNS timestamptz LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN leaselab_time(current_setting('leaselab.transaction_ms', true));
END $$;

CREATE OR REPLACE FUNCTION @functions.statement_timestamp() RETURNS timestamptz LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN leaselab_time(current_setting('leaselab.statement_ms', true));
END $$;

CREATE OR REPLACE FUNCTION @functions.transaction_timestamp() RETURNS timestamptz LANGUAGE sql STABLE AS 'SELECT now()';

-- A --setup program's CURRENT_TIMESTAMP and its kin become these, so that its columns keep their names.
DO $$
DECLARE
    name text;
BEGIN
    FOREACH name IN ARRAY '{current_timestamp,localtimestamp,current_date,current_time,localtime}'::text[] LOOP
        EXECUTE format('CREATE OR REPLACE FUNCTION @functions.%I() RETURNS timestamptz LANGUAGE sql STABLE
                        AS ''SELECT now()''', name);
    END LOOP;
END $$;

-- With one argument, age() counts from midnight.
CREATE OR REPLACE FUNCTION @functions.age(timestamptz) RETURNS interval LANGUAGE sql STABLE
AS 'SELECT pg_catalog.age(now()::date::timestamptz, $1)';
CREATE OR REPLACE FUNCTION @functions.age(timestamp) RETURNS interval LANGUAGE sql STABLE
AS 'SELECT pg_catalog.age(now()::date::timestamp, $1)';

-- Spells out 'now' or 'tomorrow 10:00', so that a cast of it has no need of the real clock.
CREATE OR REPLACE FUNCTION @functions.leaselab_time_text(words text) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT replace(replace(replace(replace(lower(words),
        'now', now()::text),
        'today', now()::date::text),
        'tomorrow', (now()::date + 1)::text),
        'yesterday', (now()::date - 1)::text)
$$;

-- Reads a string as a value of the first argument's type. PostgreSQL picks the function by that
-- type, so 'now' is the lab's time beside a time, and stays a word beside anything else.
CREATE OR REPLACE FUNCTION @functions.leaselab_like(anyelement, text) RETURNS anyelement LANGUAGE plpgsql IMMUTABLE
AS 'BEGIN RETURN $2; END';

DO $$
DECLARE
    type text;
BEGIN
    FOREACH type IN ARRAY '{timestamptz,timestamp,date,timetz,time}'::text[] LOOP
        EXECUTE format('CREATE OR REPLACE FUNCTION @functions.leaselab_like(%1$s, text) RETURNS %1$s LANGUAGE sql STABLE
                        AS ''SELECT leaselab_time_text($2)::%1$s''', type);
    END LOOP;
END $$;

-- Chance comes from the scenario's seed, so two runs draw the same ids.
CREATE OR REPLACE FUNCTION @functions.leaselab_uuid() RETURNS uuid LANGUAGE plpgsql AS $$
BEGIN
    RETURN overlay(overlay(left(encode(sha256(int8send(nextval('@schema.leaselab_random'))), 'hex'), 32)
        PLACING '4' FROM 13) PLACING '8' FROM 17)::uuid;
END $$;

CREATE OR REPLACE FUNCTION @functions.random() RETURNS float8 LANGUAGE plpgsql AS $$
BEGIN
    RETURN ('x' || left(leaselab_uuid()::text, 8))::bit(32)::bigint / 4294967296::float8;
END $$;

CREATE OR REPLACE FUNCTION @functions.leaselab_bytes(count integer) RETURNS bytea LANGUAGE plpgsql STRICT AS $$
DECLARE
    bytes bytea := '';
BEGIN
    WHILE length(bytes) < count LOOP
        bytes := bytes || sha256(int8send(nextval('@schema.leaselab_random')));
    END LOOP;
    RETURN substr(bytes, 1, count);
END $$;

CREATE OR REPLACE FUNCTION @functions.leaselab_draws() RETURNS bigint LANGUAGE sql
AS 'SELECT pg_sequence_last_value(''@schema.leaselab_random'')';

-- Newer versions have more functions that draw on the session's generator, such as random(1, 50).
-- Each form that this server has gets a stand-in, which seeds the generator and then calls it.
DO $$
DECLARE
    old record;
BEGIN
    FOR old IN
        SELECT proname AS name, pg_get_function_arguments(oid) AS arguments, pg_get_function_result(oid) AS result,
               (SELECT string_agg('$' || place, ', ') FROM generate_series(1, pronargs) AS place) AS passed
        FROM pg_proc, unnest('{random,random_normal,array_shuffle,array_sample}'::text[]) AS usual_name
        WHERE proname IN (usual_name::name, ('real_' || usual_name)::name) AND pronargs > 0 AND oid < 16384
    LOOP
        EXECUTE format('CREATE OR REPLACE FUNCTION @functions.%I(%s) RETURNS %s LANGUAGE sql AS %L',
                       replace(old.name, 'real_', ''), old.arguments, old.result,
                       format('SELECT setseed(@functions.random()); SELECT pg_catalog.%I(%s)', old.name, old.passed));
    END LOOP;
END $$;
