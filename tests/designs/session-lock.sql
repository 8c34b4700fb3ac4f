-- title: Holds an advisory lock in place of a lease, and trusts that it still has it
-- extends: attempt-fence.sql

-- name: claim
SELECT id AS job FROM tasks WHERE status = 'queued' AND pg_try_advisory_lock(id);

-- name: complete
WITH paid AS (INSERT INTO payments VALUES (:job)) UPDATE tasks SET status = 'succeeded' WHERE id = :job;
SELECT pg_advisory_unlock(:job);

-- name: renew
-- name: fail
-- name: reap
