-- Gives a real program's statements a point before and after each write. See program_points.sql.

CREATE FUNCTION @schema.leaselab_point() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    callers text;
BEGIN
    GET DIAGNOSTICS callers = PG_CONTEXT;
    -- The first line names this function, with or without its schema, as the session first found it.
    callers := coalesce(substring(callers FROM E'\n.*'), '');
    -- The end of a write inside a function is no new point: the next write, or the commit, is.
    IF TG_WHEN = 'BEFORE' OR callers = '' THEN
        PERFORM leaselab_pass_point(concat(TG_WHEN, ' ', hashtext(callers), ';', TG_OP, ' ', TG_RELID));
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
