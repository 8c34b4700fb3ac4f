-- The simulated clock. The search path lists this schema before pg_catalog, so these functions
-- stand in for PostgreSQL's own and a design's SQL runs unchanged.

-- Milliseconds since the run began. In a table, time would freeze under REPEATABLE READ.
CREATE SEQUENCE leaselab_clock MINVALUE 0;
CREATE SEQUENCE leaselab_random MINVALUE 0;
SELECT setval('leaselab_clock', 0);

CREATE FUNCTION leaselab_time(pinned_ms text) RETURNS timestamptz LANGUAGE plpgsql AS $$
BEGIN
    RETURN timestamptz '2030-01-01 00:00:00+00' + interval '1 millisecond'
        * coalesce(nullif(pinned_ms, '')::bigint, pg_sequence_last_value('leaselab_clock'));
END $$;

CREATE FUNCTION clock_timestamp() RETURNS timestamptz LANGUAGE sql AS 'SELECT leaselab_time(NULL)';
CREATE FUNCTION timeofday() RETURNS text LANGUAGE sql AS 'SELECT leaselab_time(NULL)::text';

-- The scheduler pins these two when it opens a transaction and when it sends a statement.
CREATE FUNCTION now() RETURNS timestamptz LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN leaselab_time(current_setting('leaselab.transaction_ms', true));
END $$;

CREATE FUNCTION statement_timestamp() RETURNS timestamptz LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN leaselab_time(current_setting('leaselab.statement_ms', true));
END $$;

CREATE FUNCTION transaction_timestamp() RETURNS timestamptz LANGUAGE sql STABLE AS 'SELECT now()';

-- With one argument, age() counts from midnight.
CREATE FUNCTION age(timestamptz) RETURNS interval LANGUAGE sql STABLE
AS 'SELECT pg_catalog.age(now()::date::timestamptz, $1)';
CREATE FUNCTION age(timestamp) RETURNS interval LANGUAGE sql STABLE
AS 'SELECT pg_catalog.age(now()::date::timestamp, $1)';

-- Spells out 'now' or 'tomorrow 10:00', so that a cast of it has no need of the real clock.
CREATE FUNCTION leaselab_time_text(words text) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT replace(replace(replace(replace(lower(words),
        'now', now()::text),
        'today', now()::date::text),
        'tomorrow', (now()::date + 1)::text),
        'yesterday', (now()::date - 1)::text)
$$;

-- Reads a string as a value of the first argument's type. PostgreSQL picks the function by that
-- type, so 'now' is the lab's time beside a time, and stays a word beside anything else.
CREATE FUNCTION leaselab_like(anyelement, text) RETURNS anyelement LANGUAGE plpgsql IMMUTABLE
AS 'BEGIN RETURN $2; END';

DO $$
DECLARE
    type text;
BEGIN
    FOREACH type IN ARRAY '{timestamptz,timestamp,date,timetz,time}'::text[] LOOP
        EXECUTE format('CREATE FUNCTION leaselab_like(%1$s, text) RETURNS %1$s LANGUAGE sql STABLE
                        AS ''SELECT leaselab_time_text($2)::%1$s''', type);
    END LOOP;
END $$;

-- Chance comes from the scenario's seed, so two runs draw the same ids.
CREATE FUNCTION leaselab_uuid() RETURNS uuid LANGUAGE plpgsql AS $$
BEGIN
    RETURN overlay(overlay(left(encode(sha256(int8send(nextval('leaselab_random'))), 'hex'), 32)
        PLACING '4' FROM 13) PLACING '8' FROM 17)::uuid;
END $$;

CREATE FUNCTION random() RETURNS float8 LANGUAGE plpgsql AS $$
BEGIN
    RETURN ('x' || left(leaselab_uuid()::text, 8))::bit(32)::bigint / 4294967296::float8;
END $$;
