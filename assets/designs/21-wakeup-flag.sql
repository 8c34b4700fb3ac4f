-- title: A worker clears its wake-up call after it has looked
--
-- Workers here do not poll the jobs. A producer raises a flag, much as NOTIFY would, and a worker
-- looks for a job only while the flag is up.

-- name: schema
CREATE TABLE tasks (id bigint PRIMARY KEY, is_done boolean NOT NULL DEFAULT false);
CREATE TABLE wakeup AS SELECT true AS is_raised;
CREATE TABLE results (task_id bigint NOT NULL);

-- name: enqueue
WITH added AS (INSERT INTO tasks (id) VALUES (:job))
UPDATE wakeup SET is_raised = true;

-- name: claim
-- step: look
SELECT (SELECT count(*) FROM tasks WHERE NOT is_done) AS waiting
FROM wakeup WHERE is_raised;
-- step: clear
UPDATE wakeup SET is_raised = false
WHERE :waiting = 0; -- but a job may have come since the look
BEGIN;
-- step: take
SELECT id AS job FROM tasks WHERE NOT is_done AND :waiting > 0
ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED;

-- name: complete
WITH done AS (UPDATE tasks SET is_done = true WHERE id = :job RETURNING id)
INSERT INTO results SELECT id FROM done;
COMMIT;

-- name: jobs
SELECT id AS job, CASE WHEN is_done THEN 'succeeded' ELSE 'queued' END AS state FROM tasks;

-- name: effects
SELECT task_id AS job FROM results;
