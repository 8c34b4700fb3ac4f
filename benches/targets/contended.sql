-- title: Every claim and completion locks the job's row first, so most orders meet a lock wait
-- extends: ../../tests/designs/attempt-fence.sql

-- name: claim
BEGIN;
SELECT id FROM tasks FOR UPDATE;
UPDATE tasks SET status = 'running', deadline = now() + :lease, attempt = attempt + 1
WHERE status = 'queued' OR (status = 'running' AND deadline < now())
RETURNING id AS job, attempt AS token;
COMMIT;
