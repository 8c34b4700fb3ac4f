-- extends: unlocked-gate
--
-- Wins: no
-- Nothing is paid.

-- name: complete
-- guard
UPDATE jobs SET state = 'succeeded', lease_expires_at = NULL WHERE id = :job AND fencing_token = :token;
