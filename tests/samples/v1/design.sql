-- title: Every header, section, annotation and parameter of version 1
-- version: 1
-- extends: fenced
-- allows: single_delivery
-- lease: 1s

-- name: schema
-- include: include.sql

-- name: setup
CREATE INDEX ON payments (task_id);

-- name: connect
SET lock_timeout = '400ms';

-- name: enqueue
INSERT INTO tasks (id, key) VALUES (:job, :key) ON CONFLICT (key) DO NOTHING;

-- name: claim
UPDATE tasks SET status = 'running', holder = :worker, started = :worker_now, attempt = attempt + 1,
                 deadline = now() + make_interval(secs => :lease_secs)
WHERE id = (SELECT id FROM tasks WHERE status = 'queued' AND due <= now() ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED)
RETURNING id AS job, attempt AS token;

-- name: claim_by_id
UPDATE tasks SET status = 'running', holder = :worker, started = now(), attempt = attempt + 1, deadline = now() + :lease
WHERE id = :job AND status = 'queued'
RETURNING id AS job, attempt AS token;

-- name: renew
-- guard
UPDATE tasks SET deadline = now() + :lease
WHERE id = :job AND status = 'running' AND attempt = :token AND now() < started + :max_runtime;

-- name: complete
BEGIN;
-- step: look
-- optional
SELECT error FROM tasks WHERE id = :job AND error IS NOT NULL;
-- step: check
-- guard: current
SELECT status = 'running' AND attempt = :token AS current FROM tasks WHERE id = :job;
-- step: finish
WITH paid AS (INSERT INTO payments VALUES (:job)) UPDATE tasks SET status = 'succeeded' WHERE id = :job;
COMMIT;

-- name: fail
-- guard
UPDATE tasks SET status = CASE WHEN attempt >= :max_attempts THEN 'failed' ELSE 'queued' END, due = now() + :backoff, error = :error
WHERE id = :job AND status = 'running' AND attempt = :token;

-- name: reap
UPDATE tasks SET status = CASE WHEN attempt >= :max_attempts THEN 'failed' ELSE 'queued' END
WHERE status = 'running' AND deadline < now();

-- name: jobs
SELECT id AS job, status AS state, holder AS owner, deadline AS expires_at, attempt AS token, due AS due_at FROM tasks;

-- name: effects
SELECT task_id AS job FROM payments;
