-- The points inside a real program's statements. At each, the backend tells the proxy by a notice,
-- and then passes two advisory locks. The observer holds the first to stop the statement here, and
-- lets it on to the next point by holding the two in turn.

CREATE FUNCTION @schema.leaselab_point() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    key bigint := (27756::bigint << 48) + (pg_backend_pid()::bigint << 16);
    callers text;
BEGIN
    GET DIAGNOSTICS callers = PG_CONTEXT;
    -- The end of a write inside a function is no new point: the next write, or the commit, is.
    IF TG_WHEN = 'BEFORE' OR position(E'\n' IN callers) = 0 THEN
        RAISE INFO USING ERRCODE = 'LL001', MESSAGE = TG_WHEN || ' ' || hashtext(callers);
        PERFORM pg_advisory_lock_shared(key + 1), pg_advisory_unlock_shared(key + 1),
                pg_advisory_lock_shared(key + 2), pg_advisory_unlock_shared(key + 2);
    END IF;
    RETURN NULL;
END $$;

-- For each statement: a row's trigger would fire with the row already locked.
DO $$
DECLARE
    name regclass;
    moment text;
BEGIN
    FOR name IN
        SELECT oid FROM pg_class
        WHERE relkind IN ('r', 'p') AND relpersistence <> 't' AND pg_has_role(relowner, 'USAGE')
    LOOP
        FOREACH moment IN ARRAY '{before,after}'::text[] LOOP
            EXECUTE format('CREATE TRIGGER leaselab_%1$s %1$s INSERT OR UPDATE OR DELETE ON %2$s '
                'FOR EACH STATEMENT EXECUTE FUNCTION @schema.leaselab_point()', moment, name);
        END LOOP;
    END LOOP;
END $$;
