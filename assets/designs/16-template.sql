-- title: A commented template for your own queue, with one race left in it
-- promises: stays_ended
--
-- Save it:    leaselab show template > my-queue.sql
-- Check it:   leaselab explore my-queue.sql
--
-- Then put your own tables and statements in place of these, a section at a time.
-- Each statement is one step, and a worker can stall before any step.
-- A queue that promises only at-least-once says so in a header: "allows: single_effect".

-- name: schema
-- Your tables, functions and types. A line "include: install.sql" brings in a file unedited.
CREATE TABLE tasks (
    id           bigint  PRIMARY KEY,
    status       text    NOT NULL DEFAULT 'queued',
    locked_by    text,
    locked_until timestamptz,
    attempt      integer NOT NULL DEFAULT 0
);
CREATE TABLE receipts (task_id bigint NOT NULL);

-- name: enqueue
-- Add the job numbered :job. If your queue makes its own ids, return the id as a column "job".
INSERT INTO tasks (id) VALUES (:job);

-- name: claim
-- Return a column "job", and "token" if you have one. Every column that a step returns can be
-- used as a :parameter in the steps after it.
UPDATE tasks
SET status = 'running', locked_by = :worker, locked_until = now() + :lease, attempt = attempt + 1
WHERE id = (SELECT id FROM tasks
            WHERE status = 'queued' OR (status = 'running' AND locked_until < now())
            ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED)
RETURNING id AS job, attempt AS token;

-- name: complete
-- Write the effect and end the job. A step marked "guard" refuses when it changes no row;
-- the worker then rolls back.
BEGIN;
-- step: finish
-- guard
UPDATE tasks SET status = 'succeeded' WHERE id = :job AND status = 'running';
-- step: record
INSERT INTO receipts VALUES (:job);
COMMIT;

-- name: fail
-- The sections fail, renew, reap and stop are optional. Leave out those that your queue does not have.
-- guard
UPDATE tasks SET status = 'queued' WHERE id = :job AND status = 'running' AND attempt = :token;

-- name: jobs
-- How the lab reads your tables. The state must be queued, running, succeeded or failed.
-- A job that is no longer listed has succeeded.
SELECT id AS job, status AS state, locked_by AS owner, locked_until AS expires_at, attempt AS token
FROM tasks;

-- name: effects
-- One row for each time that a job's work took effect.
SELECT task_id AS job FROM receipts;
