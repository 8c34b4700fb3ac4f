-- title: Completion is fenced; renewal is not
-- extends: fenced
--
-- A late heartbeat sets the expiry of a lease that is now someone else's.

-- name: renew
-- guard
UPDATE jobs SET lease_expires_at = clock_timestamp() + :lease
WHERE id = :job
  AND state = 'running' -- under whose lease?
  AND lease_expires_at > clock_timestamp()
  AND started_at + :max_runtime > clock_timestamp();
