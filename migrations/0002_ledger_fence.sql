-- The database itself turns a stale ledger row away, whoever writes it and however.
BEGIN;
SELECT pg_advisory_xact_lock(hashtext(current_schema() || '.schema_migrations'));

-- The schema's name is written into the function, so that it finds this jobs table from any session.
-- Giving it a search path of its own would do the same, at a cost on every call.
DO $do$ BEGIN EXECUTE format($sql$

CREATE OR REPLACE FUNCTION ledger_fence() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    -- A worker ends the job and writes its row in one statement. Nobody can reclaim an ended job.
    PERFORM FROM %1$I.jobs
    WHERE id = NEW.job_id AND fencing_token = NEW.fencing_token AND state = 'succeeded';
    IF FOUND THEN
        RETURN NEW;
    END IF;

    -- The lock is the point. Without it a reclaim could commit between this check and our commit.
    PERFORM FROM %1$I.jobs
    WHERE id = NEW.job_id AND fencing_token = NEW.fencing_token
      AND state = 'running' AND lease_expires_at > clock_timestamp()
    FOR NO KEY UPDATE;
    IF NOT FOUND THEN
        RAISE check_violation USING MESSAGE = concat(
            'stale write: token ', NEW.fencing_token, ' does not hold the lease on job ', NEW.job_id);
    END IF;
    RETURN NEW;
END $$

$sql$, current_schema()); END $do$;

CREATE OR REPLACE TRIGGER ledger_fence
    BEFORE INSERT OR UPDATE OF job_id, fencing_token ON ledger
    FOR EACH ROW EXECUTE FUNCTION ledger_fence();

INSERT INTO schema_migrations (version) VALUES (2) ON CONFLICT DO NOTHING;
COMMIT;
