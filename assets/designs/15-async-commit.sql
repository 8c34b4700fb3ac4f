-- title: Commits do not wait for the disk: synchronous_commit = off
-- extends: fenced
--
-- A token is only as durable as the commit that raised it.

-- name: connect
SET synchronous_commit = off;
