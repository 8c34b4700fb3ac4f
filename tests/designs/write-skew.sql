-- title: Pays unless a payment exists; REPEATABLE READ lets two such checks pass at once
-- extends: attempt-fence.sql

-- name: complete
BEGIN ISOLATION LEVEL REPEATABLE READ;
INSERT INTO payments SELECT :job WHERE NOT EXISTS (SELECT FROM payments);
COMMIT;
UPDATE tasks SET status = 'succeeded' WHERE id = :job;
