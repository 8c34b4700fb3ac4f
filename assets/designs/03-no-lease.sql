-- title: Holds a row lock while it works
-- extends: fenced
--
-- The claim's transaction stays open until the job is done, so there is no lease and no token.
-- A dead worker's lock goes with its connection. A silent worker's does not.

-- name: setup
DROP TRIGGER ledger_fence ON ledger;

-- name: connect
-- The only thing that ever takes a job away from a silent worker.
SET idle_in_transaction_session_timeout = '5s';

-- name: claim
BEGIN;
-- step: lock
SELECT id AS job FROM jobs
WHERE is_open AND next_run_at <= now()
ORDER BY next_run_at, id
LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED;

-- name: renew
-- (there is no lease to renew)

-- name: complete
-- step: write
WITH done AS (
    UPDATE jobs SET state = 'succeeded'
    WHERE id = :job AND state = 'queued'
    RETURNING id)
INSERT INTO ledger (job_id, fencing_token, worker)
SELECT id, 0, :worker FROM done
RETURNING job_id;
COMMIT;

-- name: fail
-- step: write
UPDATE jobs
SET state = CASE WHEN attempts + 1 >= :max_attempts THEN 'failed' ELSE 'queued' END,
    next_run_at = clock_timestamp() + :backoff * 2 ^ least(attempts, 6),
    attempts = attempts + 1, last_error = :error
WHERE id = :job;
COMMIT;

-- name: reap
-- (nothing expires)

-- name: jobs
SELECT id AS job, state, lease_owner AS owner, lease_expires_at AS expires_at,
       next_run_at AS due_at
FROM jobs;
