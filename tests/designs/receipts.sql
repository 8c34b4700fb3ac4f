-- title: Its own schema, uuid ids, batches, receipts that each renewal replaces, and rows deleted when done

-- name: schema
-- include: receipts-install.sql

-- name: enqueue
INSERT INTO mailbox.messages DEFAULT VALUES RETURNING id AS job;

-- name: claim
SELECT id AS job, receipt AS token FROM mailbox.read(:lease_secs, 2) ORDER BY position;

-- name: renew
UPDATE mailbox.messages SET visible_at = now() + :lease, receipt = gen_random_uuid()
WHERE id = :job AND receipt = :token
RETURNING receipt AS token;

-- name: complete
-- guard: acknowledged
SELECT mailbox.acknowledge(:job, :token) AS acknowledged;

-- name: jobs
-- The state changes with time alone.
SELECT id AS job, CASE WHEN visible_at > now() THEN 'running' ELSE 'queued' END AS state, visible_at AS expires_at
FROM mailbox.messages;

-- name: effects
SELECT id AS job FROM mailbox.archive;
