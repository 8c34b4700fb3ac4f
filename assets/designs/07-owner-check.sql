-- title: Compares the owner's name
-- extends: fenced
--
-- A name says who, not which claim. Host names and process ids come round again.

-- name: setup
-- Without these two, the database no longer catches the mistake.
DROP TRIGGER ledger_fence ON ledger;
ALTER TABLE ledger DROP CONSTRAINT ledger_one_per_job;
CREATE INDEX ON ledger (job_id);

-- name: complete
WITH done AS (
    UPDATE jobs SET state = 'succeeded', lease_expires_at = NULL
    WHERE id = :job
      AND lease_owner = :worker -- any worker of this name
      AND state = 'running'
      AND lease_expires_at > clock_timestamp()
    RETURNING id)
INSERT INTO ledger (job_id, fencing_token, worker)
SELECT id, :token, :worker FROM done
RETURNING job_id;
