-- title: A fencing token, raised by every claim and checked by every write
-- promises: stays_ended
--
-- There is no schema section, so the tables are those of migrations/.
-- Every time here is the database's. No worker's clock takes part in any decision.

-- name: enqueue
INSERT INTO jobs (id, idempotency_key) VALUES (:job, :key)
ON CONFLICT (idempotency_key) WHERE idempotency_key IS NOT NULL DO NOTHING;

-- name: claim
UPDATE jobs
SET state = 'running', lease_owner = :worker, started_at = now(),
    lease_expires_at = now() + :lease,
    fencing_token = fencing_token + 1, -- from here on, every older token is stale
    attempts = attempts + 1
WHERE id = (
    SELECT id FROM jobs
    WHERE is_open AND next_run_at <= now()
      AND (state = 'queued' OR lease_expires_at <= now())
      AND attempts < :max_attempts
      AND fencing_token < 9223372036854775807
    ORDER BY next_run_at, id
    LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED)
RETURNING id AS job, fencing_token AS token, lease_expires_at AS expires_at;

-- name: claim_by_id
UPDATE jobs
SET state = 'running', lease_owner = :worker, started_at = now(),
    lease_expires_at = now() + :lease,
    fencing_token = fencing_token + 1,
    attempts = attempts + 1
WHERE id = :job
  AND (state = 'queued' AND next_run_at <= now() OR state = 'running' AND lease_expires_at <= now())
  AND attempts < :max_attempts
  AND fencing_token < 9223372036854775807
RETURNING id AS job, fencing_token AS token, lease_expires_at AS expires_at;

-- name: renew
-- The token stays. The run-time limit is what frees a job that hangs while its heartbeat goes on.
-- guard
UPDATE jobs SET lease_expires_at = clock_timestamp() + :lease
WHERE id = :job
  AND fencing_token = :token
  AND state = 'running'
  AND lease_expires_at > clock_timestamp()
  AND started_at + :max_runtime > clock_timestamp();

-- name: complete
-- One statement: a worker can stall before it or after it, but never while it holds the row's lock.
WITH done AS (
    UPDATE jobs SET state = 'succeeded', lease_expires_at = NULL
    WHERE id = :job
      AND fencing_token = :token -- the gate
      AND state = 'running'
      AND lease_expires_at > clock_timestamp()
    RETURNING id)
INSERT INTO ledger (job_id, fencing_token, worker)
SELECT id, :token, :worker FROM done
RETURNING job_id;

-- name: fail
-- The delay doubles with each attempt, up to 64 times the base.
-- guard
UPDATE jobs
SET state = CASE WHEN attempts >= :max_attempts THEN 'failed' ELSE 'queued' END,
    next_run_at = now() + :backoff * 2 ^ least(attempts - 1, 6),
    lease_owner = NULL, lease_expires_at = NULL, last_error = :error
WHERE id = :job
  AND fencing_token = :token
  AND state = 'running'
  AND lease_expires_at > clock_timestamp();

-- name: reap
-- Claims take over expired jobs by themselves. This only sets aside those that no claim will take.
UPDATE jobs
SET state = 'failed', lease_owner = NULL, lease_expires_at = NULL,
    last_error = CASE WHEN attempts >= :max_attempts THEN 'out of attempts'
                      ELSE 'out of fencing tokens: the next one would overflow' END
WHERE id IN (
    SELECT id FROM jobs
    WHERE is_open AND (state = 'queued' OR lease_expires_at <= now())
      AND (attempts >= :max_attempts OR fencing_token = 9223372036854775807)
    FOR NO KEY UPDATE SKIP LOCKED)
RETURNING id AS job, last_error;

-- name: jobs
SELECT id AS job, state, lease_owner AS owner, lease_expires_at AS expires_at,
       fencing_token AS token, next_run_at AS due_at
FROM jobs;

-- name: effects
SELECT job_id AS job FROM ledger;
