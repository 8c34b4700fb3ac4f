-- The database itself turns a stale ledger row away, whoever writes it and however.
BEGIN;
SELECT pg_advisory_xact_lock(hashtext(current_schema() || '.schema_migrations'));

-- The function keeps this search path, so it finds this jobs table from any session.
CREATE OR REPLACE FUNCTION ledger_fence() RETURNS trigger
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    -- The lock is the point. Without it a reclaim could commit between this check and our commit.
    -- 'succeeded' is there because a worker ends the job and writes its row in one statement.
    PERFORM FROM jobs
    WHERE id = NEW.job_id
      AND fencing_token = NEW.fencing_token
      AND (state = 'succeeded' OR state = 'running' AND lease_expires_at > clock_timestamp())
    FOR NO KEY UPDATE;

    IF NOT FOUND THEN
        RAISE check_violation USING MESSAGE = format(
            'stale write: token %s does not hold the lease on job %s', NEW.fencing_token, NEW.job_id);
    END IF;
    RETURN NEW;
END $$;

CREATE OR REPLACE TRIGGER ledger_fence
    BEFORE INSERT OR UPDATE OF job_id, fencing_token ON ledger
    FOR EACH ROW EXECUTE FUNCTION ledger_fence();

INSERT INTO schema_migrations (version) VALUES (2) ON CONFLICT DO NOTHING;
COMMIT;
