-- Runs once on a private server for real programs.

-- A point inside a statement. The backend tells the proxy by a notice, and then passes two advisory
-- locks. The observer holds the first to stop the statement here, and lets it on to the next point
-- by holding the two in turn. That is no lock of the program's, so its lock_timeout does not apply.
CREATE FUNCTION pg_catalog.leaselab_pass_point(name text) RETURNS void
SET lock_timeout = 0 LANGUAGE plpgsql AS $$
DECLARE
    key bigint := (27756::bigint << 48) + (pg_backend_pid()::bigint << 16);
BEGIN
    RAISE INFO USING ERRCODE = 'LL001', MESSAGE = name;
    PERFORM pg_advisory_lock_shared(key + 1), pg_advisory_unlock_shared(key + 1),
            pg_advisory_lock_shared(key + 2), pg_advisory_unlock_shared(key + 2);
END $$;

-- A query that tries to lock each row it reads has a point between its snapshot and the lock.
-- The cost is the built-in's, so that the planner puts the call in the same place.
DO $do$
DECLARE
    name text;
    types text;
    arguments text;
BEGIN
    FOREACH name IN ARRAY '{pg_try_advisory_lock,pg_try_advisory_xact_lock}'::text[] LOOP
        FOR types, arguments IN VALUES ('bigint', '$1'), ('int, int', '$1, $2') LOOP
            EXECUTE format($sql$
                ALTER FUNCTION pg_catalog.%1$s(%2$s) RENAME TO real_%1$s;
                CREATE FUNCTION pg_catalog.%1$s(%2$s) RETURNS boolean
                STRICT PARALLEL RESTRICTED COST 1 LANGUAGE plpgsql AS $$
                BEGIN
                    PERFORM leaselab_pass_point('BEFORE %1$s');
                    RETURN real_%1$s(%3$s);
                END $$
            $sql$, name, types, arguments);
        END LOOP;
    END LOOP;
END $do$;

-- In a search, the proxy calls this after each of a program's queries, in the same transaction.
-- The notice lists the session's locks, which show what the query touched. See program/locks.rs.
CREATE PROCEDURE pg_catalog.leaselab_report_locks() LANGUAGE plpgsql AS $$
BEGIN
    RAISE INFO USING ERRCODE = 'LL002', DETAIL = current_setting('transaction_isolation'),
        MESSAGE = array_to_string(ARRAY(
            SELECT concat_ws(' ', locktype, mode, relation) FROM pg_lock_status() WHERE pid = pg_backend_pid()
        ), ',');
END $$;
