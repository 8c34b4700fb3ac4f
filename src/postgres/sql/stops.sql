-- The points inside a statement. A session that has set leaselab.stops counts them, and at each
-- waits for an advisory lock, which the observer holds where the statement is to stand still.

CREATE FUNCTION @schema.leaselab_stop() RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    number integer := least(current_setting('leaselab.stops')::integer + 1, 256);
    key bigint := (27756::bigint << 48) + (pg_backend_pid()::bigint << 16) + number;
BEGIN
    PERFORM set_config('leaselab.stops', number::text, true),
            pg_advisory_lock_shared(key), pg_advisory_unlock_shared(key);
    RETURN true;
END $$;

CREATE FUNCTION @schema.leaselab_before_write() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    callers text;
BEGIN
    GET DIAGNOSTICS callers = PG_CONTEXT;
    -- The parts of one statement share a snapshot, so until one has written they are one point.
    IF current_setting('leaselab.stops') = '0' OR position(E'\n' IN callers) > 0
        OR pg_current_xact_id_if_assigned() IS NOT NULL
    THEN
        PERFORM @schema.leaselab_stop();
    END IF;
    RETURN NULL;
END $$;

-- For each statement: a row's trigger would fire with the row already locked.
DO $$
DECLARE
    name regclass;
BEGIN
    FOR name IN
        SELECT oid FROM pg_class
        WHERE relkind IN ('r', 'p') AND relpersistence <> 't' AND relname <> ALL(ARRAY[@unreached]::name[])
          AND (relnamespace = '@schema'::regnamespace OR @private AND pg_has_role(relowner, 'USAGE'))
    LOOP
        EXECUTE format('CREATE TRIGGER leaselab_stop BEFORE INSERT OR UPDATE OR DELETE ON %s FOR EACH STATEMENT '
            'WHEN (current_setting(''leaselab.stops'', true) <> '''') EXECUTE FUNCTION @schema.leaselab_before_write()', name);
    END LOOP;
END $$;
