-- Runs once on a private server with a simulated clock, to free the names that clock.sql takes.
-- Replacing these would have no effect: PostgreSQL calls a built-in by its id.
ALTER FUNCTION pg_catalog.now() RENAME TO real_now;
ALTER FUNCTION pg_catalog.transaction_timestamp() RENAME TO real_transaction_timestamp;
ALTER FUNCTION pg_catalog.statement_timestamp() RENAME TO real_statement_timestamp;
ALTER FUNCTION pg_catalog.clock_timestamp() RENAME TO real_clock_timestamp;
ALTER FUNCTION pg_catalog.timeofday() RENAME TO real_timeofday;
ALTER FUNCTION pg_catalog.age(timestamptz) RENAME TO real_age;
ALTER FUNCTION pg_catalog.age(timestamp) RENAME TO real_age;
DO $$
DECLARE
    old record;
BEGIN
    FOR old IN
        SELECT oid::regprocedure AS function, proname AS name FROM pg_proc
        WHERE proname IN ('random', 'random_normal', 'array_shuffle', 'array_sample')
    LOOP
        EXECUTE format('ALTER FUNCTION %s RENAME TO %I', old.function, 'real_' || old.name);
    END LOOP;
END $$;
