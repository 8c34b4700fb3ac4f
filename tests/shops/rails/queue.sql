-- title: A Rails shop on delayed_job
-- lease: 5m
-- allows: no_stale_write, exclusive_lease
-- delayed_job frees a job by its id alone, so a worker that fails late frees it under its new holder.

-- name: jobs
-- delayed_job deletes a finished job, so a job goes by its order's id, which is in the YAML.
SELECT substring(handler FROM 'arguments:\s+- (\d+)')::bigint AS job,
       CASE WHEN failed_at IS NOT NULL THEN 'failed' WHEN locked_at IS NOT NULL THEN 'running' ELSE 'queued' END AS state,
       locked_by AS owner, locked_at + interval '5 minutes' AS expires_at, run_at AS due_at
FROM delayed_jobs;

-- name: effects
SELECT order_id AS job FROM receipts;

-- name: finally no_order_forgotten
SELECT id FROM orders
WHERE status = 'pending'
  AND NOT EXISTS (SELECT FROM delayed_jobs WHERE substring(handler FROM 'arguments:\s+- (\d+)')::bigint = orders.id);
