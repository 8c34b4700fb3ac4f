-- extends: unlocked-claim
--
-- Wins: no
-- A dead worker's job is never claimed again.

-- name: claim
UPDATE jobs
SET state = 'running', lease_owner = :worker, started_at = now(), lease_expires_at = now() + :lease,
    fencing_token = fencing_token + 1, attempts = attempts + 1
WHERE id = (SELECT id FROM jobs WHERE state = 'queued' AND attempts < :max_attempts ORDER BY id LIMIT 1)
  AND state = 'queued'
RETURNING id AS job, fencing_token AS token, lease_expires_at AS expires_at;
