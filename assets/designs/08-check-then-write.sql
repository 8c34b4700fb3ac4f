-- title: Reads the token, then writes
-- extends: fenced
--
-- The check is right, but it is only true at the moment when it runs.

-- name: setup
-- Without these two, the database no longer catches the mistake.
DROP TRIGGER ledger_fence ON ledger;
ALTER TABLE ledger DROP CONSTRAINT ledger_one_per_job;
CREATE INDEX ON ledger (job_id);

-- name: complete
-- step: check
SELECT 1 AS current FROM jobs
WHERE id = :job
  AND fencing_token = :token
  AND state = 'running'
  AND lease_expires_at > clock_timestamp();
-- Anything can happen here.
-- step: write
INSERT INTO ledger (job_id, fencing_token, worker) VALUES (:job, :token, :worker);
-- step: finish
UPDATE jobs SET state = 'succeeded', lease_expires_at = NULL WHERE id = :job;
