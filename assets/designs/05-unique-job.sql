-- title: Only UNIQUE (job_id)
-- extends: fenced
--
-- The constraint keeps the first row. It cannot know who had the right to write it.

-- name: setup
DROP TRIGGER ledger_fence ON ledger;

-- name: complete
WITH done AS (
    UPDATE jobs SET state = 'succeeded', lease_expires_at = NULL
    WHERE id = :job -- whoever asks
    RETURNING id)
INSERT INTO ledger (job_id, fencing_token, worker)
SELECT id, :token, :worker FROM done
RETURNING job_id;
