-- extends: owner-check
--
-- Wins: no
-- A worker that is two takeovers late gets through.

-- name: complete
WITH done AS (
    UPDATE jobs SET state = 'succeeded', lease_expires_at = NULL
    WHERE id = :job AND state = 'running' AND lease_expires_at > clock_timestamp()
      AND fencing_token <> :token + 1
    RETURNING id)
INSERT INTO ledger (job_id, fencing_token, worker) SELECT id, :token, :worker FROM done RETURNING job_id;
