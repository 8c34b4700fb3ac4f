-- extends: expiry-check
--
-- Wins: no
-- Two workers can share a name.

-- name: complete
WITH done AS (
    UPDATE jobs SET state = 'succeeded', lease_expires_at = NULL
    WHERE id = :job AND state = 'running' AND lease_expires_at > clock_timestamp()
      AND lease_owner = :worker
    RETURNING id)
INSERT INTO ledger (job_id, fencing_token, worker) SELECT id, :token, :worker FROM done RETURNING job_id;
