-- title: A small counter that wraps
-- extends: fenced
--
-- One bit, so that the wrap takes two reclaims and not 65,536.

-- name: claim
UPDATE jobs
SET state = 'running', lease_owner = :worker, started_at = now(),
    lease_expires_at = now() + :lease,
    fencing_token = (fencing_token + 1) % 2, -- 1, 0, 1, ...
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
    fencing_token = (fencing_token + 1) % 2,
    attempts = attempts + 1
WHERE id = :job
  AND (state = 'queued' AND next_run_at <= now() OR state = 'running' AND lease_expires_at <= now())
  AND attempts < :max_attempts
  AND fencing_token < 9223372036854775807
RETURNING id AS job, fencing_token AS token, lease_expires_at AS expires_at;
