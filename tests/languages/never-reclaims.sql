-- title: The same queue, whose claim passes over a job that a dead worker held
-- extends: queue.sql

-- name: setup
CREATE OR REPLACE FUNCTION claim() RETURNS TABLE (id int, token int) LANGUAGE sql AS $$
    UPDATE jobs SET state = 'running', token = token + 1, expires_at = now() + interval '30s'
    WHERE id = (SELECT id FROM jobs WHERE state = 'queued' ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED)
    RETURNING id, token
$$;
