-- The least that a fenced job can cost: no reclaim, no retries, no trigger and no checking.
CREATE TABLE jobs (
    id               bigint PRIMARY KEY,
    state            text   NOT NULL DEFAULT 'queued',
    payload          jsonb  NOT NULL DEFAULT '{}',
    lease_owner      int,
    lease_expires_at timestamptz,
    fencing_token    bigint NOT NULL DEFAULT 0
);
CREATE TABLE ledger (job_id bigint PRIMARY KEY, fencing_token bigint NOT NULL, at timestamptz NOT NULL DEFAULT now());
INSERT INTO jobs (id) SELECT generate_series(1, 50000);
CREATE INDEX jobs_queued ON jobs (id) WHERE state = 'queued';
CREATE INDEX jobs_lease ON jobs (lease_expires_at) WHERE lease_expires_at IS NOT NULL;
