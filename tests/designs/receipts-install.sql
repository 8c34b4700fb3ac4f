\echo Installing the mailbox queue, which doesn't expect to be edited
CREATE SCHEMA mailbox;

CREATE TABLE mailbox.messages (
    id         uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    -- name: a comment that only looks like a section
    position   bigserial,
    visible_at timestamptz NOT NULL DEFAULT CURRENT_TIMESTAMP,
    receipt    uuid
);
CREATE TABLE mailbox.archive (id uuid NOT NULL, note text DEFAULT 'CURRENT_TIMESTAMP; :kept');

CREATE FUNCTION mailbox.read(hide integer, most integer) RETURNS SETOF mailbox.messages LANGUAGE plpgsql AS $body$
BEGIN
    RETURN QUERY EXECUTE format($sql$
        UPDATE mailbox.messages SET visible_at = pg_catalog.now() + $1, receipt = gen_random_uuid()
        WHERE id = ANY (ARRAY(SELECT id FROM mailbox.messages WHERE visible_at <= CURRENT_TIMESTAMP
                              ORDER BY position LIMIT %s FOR UPDATE SKIP LOCKED))
        RETURNING *$sql$, most) USING make_interval(secs => hide);
END $body$;

CREATE FUNCTION mailbox.acknowledge(message uuid, proof uuid) RETURNS boolean LANGUAGE sql
BEGIN ATOMIC
    WITH gone AS (DELETE FROM mailbox.messages WHERE id = message AND receipt = proof RETURNING id),
         kept AS (INSERT INTO mailbox.archive (id) SELECT id FROM gone RETURNING id)
    SELECT CASE WHEN count(*) > 0 THEN true ELSE false END FROM kept;
END;
