-- title: Completion is fenced; reporting a failure is not
-- extends: fenced
--
-- A failure is a write like any other, and it can be just as late.

-- name: setup
-- With the constraint, the second run of a reopened job would be refused, and fail for good.
ALTER TABLE ledger DROP CONSTRAINT ledger_one_per_job;
CREATE INDEX ON ledger (job_id);

-- name: fail
-- guard
UPDATE jobs
SET state = CASE WHEN attempts >= :max_attempts THEN 'failed' ELSE 'queued' END,
    next_run_at = now() + :backoff * 2 ^ least(attempts - 1, 6),
    lease_owner = NULL, lease_expires_at = NULL, last_error = :error
WHERE id = :job; -- whoever asks
