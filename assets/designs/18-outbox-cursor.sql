-- title: An outbox whose relay remembers only the last id that it sent
--
-- A sequence gives out ids in the order of the INSERTs. Rows appear in the order of the COMMITs.

-- name: schema
CREATE TABLE outbox (id bigserial PRIMARY KEY);
CREATE TABLE relay AS SELECT 0::bigint AS sent_up_to;
CREATE TABLE sent (message_id bigint NOT NULL);

-- name: enqueue
-- The message shares a transaction with the application's own writes, so it can stay open a while.
BEGIN;
-- step: insert
INSERT INTO outbox DEFAULT VALUES RETURNING id AS job;
COMMIT;

-- name: claim
BEGIN;
-- step: cursor
SELECT sent_up_to FROM relay FOR UPDATE SKIP LOCKED;
-- step: next
SELECT id AS job FROM outbox
WHERE id > :sent_up_to -- a lower id that commits later is never looked at
ORDER BY id LIMIT 1;

-- name: complete
-- step: send
INSERT INTO sent VALUES (:job);
-- step: advance
UPDATE relay SET sent_up_to = :job;
COMMIT;

-- name: jobs
SELECT id AS job, CASE WHEN id > sent_up_to THEN 'queued' ELSE 'succeeded' END AS state
FROM outbox, relay;

-- name: effects
SELECT message_id AS job FROM sent;
