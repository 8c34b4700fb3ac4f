-- title: Checks inside the transaction, with no lock
-- extends: fenced
--
-- A transaction makes the writes atomic. It does not hold still what it has only read.

-- name: setup
-- Without these two, the database no longer catches the mistake.
DROP TRIGGER ledger_fence ON ledger;
ALTER TABLE ledger DROP CONSTRAINT ledger_one_per_job;
CREATE INDEX ON ledger (job_id);

-- name: complete
BEGIN;
-- step: check
SELECT 1 AS current FROM jobs
WHERE id = :job
  AND fencing_token = :token
  AND state = 'running'
  AND lease_expires_at > clock_timestamp();
-- Nothing is locked yet, so a reclaim can commit here.
-- step: write
INSERT INTO ledger (job_id, fencing_token, worker) VALUES (:job, :token, :worker);
-- step: finish
UPDATE jobs SET state = 'succeeded', lease_expires_at = NULL WHERE id = :job;
COMMIT;
