-- extends: unfenced-fail
--
-- Wins: no
-- One failure ends the job.

-- name: fail
-- guard
UPDATE jobs SET state = 'failed', lease_owner = NULL, lease_expires_at = NULL, last_error = :error
WHERE id = :job AND fencing_token = :token AND state = 'running';
