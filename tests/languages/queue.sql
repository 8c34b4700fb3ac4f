-- title: One queue for a polling worker in each language
-- lease: 30s

-- name: schema
CREATE TABLE jobs (
    id int PRIMARY KEY,
    state text NOT NULL DEFAULT 'queued',
    token int NOT NULL DEFAULT 0,
    expires_at timestamptz
);
CREATE TABLE effects (job int NOT NULL);

CREATE FUNCTION claim() RETURNS TABLE (id int, token int) LANGUAGE sql AS $$
    UPDATE jobs SET state = 'running', token = token + 1, expires_at = now() + interval '30s'
    WHERE id = (
        SELECT id FROM jobs WHERE state = 'queued' OR state = 'running' AND expires_at < now()
        ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED)
    RETURNING id, token
$$;

CREATE FUNCTION renew(job int, held int) RETURNS void LANGUAGE sql AS $$
    UPDATE jobs SET expires_at = now() + interval '30s'
    WHERE id = job AND token = held AND state = 'running'
$$;

-- With NULL for the token, nothing fences it.
CREATE FUNCTION complete(job int, held int) RETURNS void LANGUAGE sql AS $$
    WITH done AS (
        UPDATE jobs SET state = 'succeeded'
        WHERE id = job AND (held IS NULL OR token = held AND state = 'running')
        RETURNING id)
    INSERT INTO effects SELECT id FROM done
$$;

-- name: enqueue
INSERT INTO jobs (id) VALUES (:job);

-- name: jobs
SELECT id AS job, state, token, expires_at FROM jobs;

-- name: effects
SELECT job FROM effects;
