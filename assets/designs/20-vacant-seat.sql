-- title: A node becomes the leader if it sees that nobody is
--
-- There is no queue here: only a table, a task and a rule.

-- name: schema
CREATE TABLE leaders (node text NOT NULL, term_ends timestamptz NOT NULL);

-- name: task elect
-- copies: 2
BEGIN;
-- step: look
SELECT true AS vacant
WHERE NOT EXISTS (SELECT FROM leaders WHERE term_ends > now() FOR UPDATE); -- no row, so no lock
-- step: lead
INSERT INTO leaders VALUES (:worker, now() + :lease);
COMMIT;

-- name: invariant one_leader
SELECT string_agg(node, ' and ' ORDER BY node) AS leaders
FROM leaders WHERE term_ends > now()
HAVING count(*) > 1;
