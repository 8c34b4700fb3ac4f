-- title: Claims in one statement, with no lock
-- extends: fenced
--
-- One statement is not one instant. It reads from a snapshot and writes later.

-- name: claim
UPDATE jobs
SET state = 'running', lease_owner = :worker, started_at = now(),
    lease_expires_at = now() + :lease,
    fencing_token = fencing_token + 1,
    attempts = attempts + 1
WHERE id = (
    SELECT id FROM jobs
    WHERE is_open AND next_run_at <= now()
      AND (state = 'queued' OR lease_expires_at <= now())
      AND attempts < :max_attempts
      AND fencing_token < 9223372036854775807
    ORDER BY next_run_at, id
    LIMIT 1) -- no FOR UPDATE: if another claim changes the row first, only `id = ...` is checked again
RETURNING id AS job, fencing_token AS token, lease_expires_at AS expires_at;
