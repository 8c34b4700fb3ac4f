-- extends: vacant-seat
--
-- Wins: no
-- Each node deposes the leader in the middle of its term.

-- name: task elect
-- copies: 2
BEGIN;
LOCK TABLE leaders IN EXCLUSIVE MODE;
DELETE FROM leaders;
INSERT INTO leaders VALUES (:worker, now() + :lease);
COMMIT;
