-- An application's database, for the real pg_dump to dump. Run by a superuser.
CREATE ROLE shop_owner;
CREATE ROLE shop_worker;
CREATE EXTENSION pgcrypto;
CREATE EXTENSION pg_buffercache;
CREATE SCHEMA queue AUTHORIZATION shop_owner;
CREATE SCHEMA "Billing";
COMMENT ON SCHEMA public IS 'the shop';
REVOKE ALL ON SCHEMA public FROM PUBLIC;
ALTER DEFAULT PRIVILEGES FOR ROLE shop_owner GRANT SELECT ON TABLES TO shop_worker;

CREATE TABLE queue.jobs (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    state text NOT NULL DEFAULT 'queued',
    token bigint NOT NULL DEFAULT 0,
    expires_at timestamptz
);
ALTER TABLE queue.jobs OWNER TO shop_owner;
GRANT SELECT, UPDATE (state) ON queue.jobs TO shop_worker;

CREATE FUNCTION queue.claim(lease interval) RETURNS SETOF queue.jobs LANGUAGE plpgsql
SECURITY DEFINER SET search_path = queue SET lock_timeout = '2s' AS $$
BEGIN
    RETURN QUERY
    UPDATE jobs SET state = 'running', token = token + 1, expires_at = now() + lease
    WHERE id = (SELECT id FROM jobs
                WHERE state = 'queued' OR state = 'running' AND expires_at < CURRENT_TIMESTAMP
                ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED)
    RETURNING *;
END $$;

CREATE TABLE "Billing".payments (
    job_id bigint REFERENCES queue.jobs,
    paid_at timestamptz DEFAULT now()
) PARTITION BY RANGE (paid_at);
CREATE TABLE "Billing".payments_2026 PARTITION OF "Billing".payments
FOR VALUES FROM ('2026-01-01') TO ('2027-01-01');

-- Rows that look like SQL, like psql's commands, like annotations and like times.
CREATE TABLE notes (id serial, body text, length int GENERATED ALWAYS AS (length(body)) STORED);
INSERT INTO notes (body)
VALUES ('it''s; /* $$'), (E'tab\tand\nline'), ('\.'), ('-- name: claim'), ('now'), ('é'), (''), (NULL);
CREATE TABLE bare_notes AS SELECT body FROM notes;

ALTER TABLE notes ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
CREATE POLICY readers ON notes TO shop_worker, shop_owner USING (true);
CREATE PUBLICATION changes FOR ALL TABLES;
CREATE FUNCTION on_ddl() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN END';
CREATE EVENT TRIGGER watch_ddl ON ddl_command_end EXECUTE FUNCTION on_ddl();
