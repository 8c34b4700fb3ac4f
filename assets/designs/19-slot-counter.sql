-- title: A counter of free slots lets two jobs run at once
-- extends: fenced
--
-- A claim takes a slot, and a job that stops running gives one back.

-- name: setup
CREATE TABLE slots AS SELECT 2 AS free;

CREATE FUNCTION give_slot_back() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE slots SET free = free + 1;
    RETURN NULL;
END $$;

CREATE TRIGGER give_slot_back AFTER UPDATE ON jobs FOR EACH ROW
WHEN (OLD.state = 'running' AND NEW.state <> 'running') EXECUTE FUNCTION give_slot_back();

-- name: claim
WITH next AS (
    SELECT id AS picked FROM jobs
    WHERE is_open AND next_run_at <= now()
      AND (state = 'queued' OR lease_expires_at <= now())
      AND attempts < :max_attempts
      AND fencing_token < 9223372036854775807
    ORDER BY next_run_at, id
    LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED),
slot AS (
    UPDATE slots SET free = free - 1 -- even for a reclaim, whose job has a slot already
    FROM next WHERE free > 0
    RETURNING picked)
UPDATE jobs
SET state = 'running', lease_owner = :worker, started_at = now(),
    lease_expires_at = now() + :lease,
    fencing_token = fencing_token + 1,
    attempts = attempts + 1
FROM slot WHERE id = picked
RETURNING id AS job, fencing_token AS token, lease_expires_at AS expires_at;

-- name: invariant slots_add_up
SELECT free, running
FROM slots, (SELECT count(*) AS running FROM jobs WHERE state = 'running') AS counted
WHERE free + running <> 2;
