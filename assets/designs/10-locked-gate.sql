-- title: Locks the row with FOR UPDATE, then writes
-- extends: fenced
--
-- Safe: no reclaim can come between the check and the commit. But a worker that goes silent
-- while it holds the lock hides the job from every claim.

-- name: setup
-- Without these two, the database no longer catches the mistake.
DROP TRIGGER ledger_fence ON ledger;
ALTER TABLE ledger DROP CONSTRAINT ledger_one_per_job;
CREATE INDEX ON ledger (job_id);

-- name: connect
-- The only thing that ever takes the lock away from a silent worker.
SET idle_in_transaction_session_timeout = '5s';

-- name: complete
BEGIN;
-- step: check
SELECT 1 AS current FROM jobs
WHERE id = :job
  AND fencing_token = :token
  AND state = 'running'
  AND lease_expires_at > clock_timestamp()
FOR UPDATE;
-- step: write
INSERT INTO ledger (job_id, fencing_token, worker) VALUES (:job, :token, :worker);
-- step: finish
UPDATE jobs SET state = 'succeeded', lease_expires_at = NULL WHERE id = :job;
COMMIT;
