-- No rollback undoes a move of a sequence. So on the user's server these stand in for PostgreSQL's
-- own functions, and refuse a sequence outside the scratch schema.

CREATE FUNCTION @schema.leaselab_own(sequence regclass) RETURNS regclass LANGUAGE plpgsql STRICT AS $$
BEGIN
    PERFORM FROM pg_class
    WHERE oid = sequence AND relnamespace IN ('@schema'::regnamespace, pg_my_temp_schema());
    IF NOT FOUND THEN
        RAISE insufficient_privilege USING MESSAGE = format('the sequence %s is outside the scratch schema', sequence);
    END IF;
    RETURN sequence;
END $$;

CREATE FUNCTION @schema.nextval(regclass) RETURNS bigint LANGUAGE sql
AS 'SELECT pg_catalog.nextval(@schema.leaselab_own($1))';

CREATE FUNCTION @schema.setval(regclass, bigint) RETURNS bigint LANGUAGE sql
AS 'SELECT pg_catalog.setval(@schema.leaselab_own($1), $2)';

CREATE FUNCTION @schema.setval(regclass, bigint, boolean) RETURNS bigint LANGUAGE sql
AS 'SELECT pg_catalog.setval(@schema.leaselab_own($1), $2, $3)';
