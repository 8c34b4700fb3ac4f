-- title: Reads a balance, adds to it, and writes it back
--
-- There is no queue here: only a table, a task and a rule.

-- name: schema
CREATE TABLE account AS SELECT 0 AS balance;
CREATE TABLE deposits (amount integer NOT NULL);

-- name: task deposit
-- copies: 2
BEGIN;
-- step: read
SELECT balance FROM account;
-- step: write
UPDATE account SET balance = :balance + 10; -- what it read may be out of date by now
-- step: record
INSERT INTO deposits VALUES (10);
COMMIT;

-- name: invariant balance_adds_up
SELECT balance, deposited
FROM account, (SELECT coalesce(sum(amount), 0) AS deposited FROM deposits) AS all_deposits
WHERE balance <> deposited;
