-- extends: outbox-cursor
--
-- Wins: no
-- A producer that rolls back leaves a gap, at which the relay waits for ever.

-- name: claim
BEGIN;
-- step: cursor
SELECT sent_up_to FROM relay FOR UPDATE SKIP LOCKED;
-- step: next
SELECT id AS job FROM outbox WHERE id = :sent_up_to + 1;
