-- A search keeps connections open for other states, and their ids differ from server to server. So
-- it lists the run's own sessions in leaselab.pids, each real id with one that repeats. Without
-- that setting, as in any other run, these give PostgreSQL's own answers.

CREATE OR REPLACE FUNCTION @functions.leaselab_pid() RETURNS integer LANGUAGE sql STABLE AS $$
    SELECT coalesce((nullif(current_setting('leaselab.pids', true), '')::jsonb ->> pg_backend_pid()::text)::integer,
                    pg_backend_pid())
$$;

CREATE OR REPLACE FUNCTION @functions.pg_stat_activity() RETURNS SETOF pg_catalog.pg_stat_activity
LANGUAGE sql STABLE AS $$
    SELECT shown.*
    FROM pg_catalog.pg_stat_activity session,
         CAST(nullif(current_setting('leaselab.pids', true), '') AS jsonb) pids,
         jsonb_populate_record(session, jsonb_strip_nulls(jsonb_build_object('pid', pids -> session.pid::text))) shown
    WHERE pids IS NULL OR pids ? session.pid::text
$$;
