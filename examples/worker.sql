-- title: The example worker, on the tables of migrations/
-- lease: 30s
-- promises: stays_ended
--
-- Right verdict: safe

-- name: jobs
SELECT id AS job, state, lease_owner AS owner, lease_expires_at AS expires_at,
       fencing_token AS token, next_run_at AS due_at
FROM job_queue.jobs;

-- name: effects
SELECT job_id AS job FROM job_queue.ledger;
