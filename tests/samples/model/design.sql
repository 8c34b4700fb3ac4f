-- title: Registered workers, two reapers, and a cancel that a running job ignores
-- promises: stays_ended
-- allows: single_effect in complete.finish
-- starts: 2026-06-01

-- name: schema
CREATE TABLE processes (id bigserial PRIMARY KEY, alive_until timestamptz NOT NULL);
CREATE TABLE tasks (
    id        bigint  PRIMARY KEY,
    status    text    NOT NULL DEFAULT 'queued',
    process   bigint  REFERENCES processes,
    attempt   integer NOT NULL DEFAULT 0,
    cancelled boolean NOT NULL DEFAULT false
);
CREATE TABLE receipts (task_id bigint NOT NULL);

-- name: enqueue
BEGIN;
INSERT INTO tasks (id) VALUES (:job);
COMMIT;

-- name: start
INSERT INTO processes (alive_until) VALUES (now() + :lease) RETURNING id AS process;

-- name: beat
UPDATE processes SET alive_until = now() + :lease WHERE id = :process;

-- name: claim
UPDATE tasks SET status = 'running', process = :process, attempt = attempt + 1
WHERE id = (SELECT id FROM tasks WHERE status = 'queued' ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED)
RETURNING id AS job, attempt AS token;

-- name: complete
-- step: finish
WITH done AS (
    UPDATE tasks SET status = 'succeeded'
    WHERE id = :job AND attempt = :token AND status = 'running' -- but not "AND NOT cancelled"
    RETURNING id)
INSERT INTO receipts SELECT id FROM done RETURNING task_id;

-- name: reap
-- copies: 2
UPDATE tasks SET status = 'queued', process = NULL
WHERE status = 'running' AND process IN (SELECT id FROM processes WHERE alive_until < now());

-- name: task cancel
UPDATE tasks SET cancelled = true WHERE id = :job AND status <> 'succeeded';

-- name: jobs
SELECT tasks.id AS job, status AS state, alive_until AS expires_at, attempt AS token
FROM tasks LEFT JOIN processes ON processes.id = process AND status = 'running';

-- name: effects
SELECT task_id AS job FROM receipts;

-- name: invariant no_receipt_if_cancelled
SELECT id FROM tasks JOIN receipts ON task_id = id WHERE cancelled;

-- name: finally none_running
SELECT id FROM tasks WHERE status = 'running';
