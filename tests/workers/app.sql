-- title: The tables of app.rs and rescuer.rs, whose logic is all in the program
-- lease: 30s

-- name: schema
CREATE TABLE jobs (
    id bigint PRIMARY KEY,
    state text NOT NULL DEFAULT 'queued',
    token bigint NOT NULL DEFAULT 0,
    owner text,
    expires_at timestamptz,
    run_at timestamptz NOT NULL DEFAULT now(),
    committed_at timestamptz
);
CREATE TABLE effects (job bigint NOT NULL);

-- name: enqueue
INSERT INTO jobs (id) VALUES (:job);

-- name: jobs
SELECT id AS job, state, token, expires_at FROM jobs;

-- name: effects
SELECT job FROM effects;
