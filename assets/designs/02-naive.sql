-- title: A lease and nothing else: no gate, no constraint
-- extends: fenced
--
-- Whoever finishes a job writes its effect, whatever has happened in the meantime.

-- name: setup
-- Without these two, the database no longer catches the mistake.
DROP TRIGGER ledger_fence ON ledger;
ALTER TABLE ledger DROP CONSTRAINT ledger_one_per_job;
CREATE INDEX ON ledger (job_id);

-- name: renew
-- guard
UPDATE jobs SET lease_expires_at = clock_timestamp() + :lease
WHERE id = :job;

-- name: complete
WITH done AS (
    UPDATE jobs SET state = 'succeeded', lease_expires_at = NULL
    WHERE id = :job -- whoever asks
    RETURNING id)
INSERT INTO ledger (job_id, fencing_token, worker)
SELECT id, :token, :worker FROM done
RETURNING job_id;

-- name: fail
-- guard
UPDATE jobs
SET state = CASE WHEN attempts >= :max_attempts THEN 'failed' ELSE 'queued' END,
    next_run_at = now() + :backoff * 2 ^ least(attempts - 1, 6),
    lease_owner = NULL, lease_expires_at = NULL, last_error = :error
WHERE id = :job;
