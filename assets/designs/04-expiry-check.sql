-- title: Checks only that the lease has not run out
-- extends: fenced
--
-- The row has one lease, and after a reclaim it is the new owner's.

-- name: setup
-- Without these two, the database no longer catches the mistake.
DROP TRIGGER ledger_fence ON ledger;
ALTER TABLE ledger DROP CONSTRAINT ledger_one_per_job;
CREATE INDEX ON ledger (job_id);

-- name: complete
WITH done AS (
    UPDATE jobs SET state = 'succeeded', lease_expires_at = NULL
    WHERE id = :job
      AND state = 'running'
      AND lease_expires_at > clock_timestamp() -- but whose lease is it?
    RETURNING id)
INSERT INTO ledger (job_id, fencing_token, worker)
SELECT id, :token, :worker FROM done
RETURNING job_id;
