-- title: Only UNIQUE (job_id, fencing_token)
-- extends: fenced
--
-- It stops one worker from writing twice. Two workers have two tokens, so both get in.

-- name: setup
DROP TRIGGER ledger_fence ON ledger;
ALTER TABLE ledger DROP CONSTRAINT ledger_one_per_job;
ALTER TABLE ledger ADD UNIQUE (job_id, fencing_token);

-- name: complete
WITH done AS (
    UPDATE jobs SET state = 'succeeded', lease_expires_at = NULL
    WHERE id = :job -- whoever asks
    RETURNING id)
INSERT INTO ledger (job_id, fencing_token, worker)
SELECT id, :token, :worker FROM done
RETURNING job_id;
