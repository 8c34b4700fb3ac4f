-- extends: owner-check
--
-- Wins: no
-- A job that is taken over can never be finished.

-- name: complete
WITH done AS (
    UPDATE jobs SET state = 'succeeded', lease_expires_at = NULL
    WHERE id = :job AND state = 'running' AND lease_expires_at > clock_timestamp()
      AND fencing_token = 1
    RETURNING id)
INSERT INTO ledger (job_id, fencing_token, worker) SELECT id, :token, :worker FROM done RETURNING job_id;
