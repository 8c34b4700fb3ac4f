-- title: Checks, then writes; safe only because the transaction is serializable
-- extends: attempt-fence.sql

-- name: complete
BEGIN ISOLATION LEVEL SERIALIZABLE;
-- step: check
SELECT 1 AS current FROM tasks WHERE id = :job AND status = 'running' AND attempt = :token;
-- step: finish
WITH paid AS (INSERT INTO payments VALUES (:job)) UPDATE tasks SET status = 'succeeded' WHERE id = :job;
COMMIT;

-- name: renew
