-- Runs once on a new private cluster, in single-user mode: one statement a line.
-- Designs and scenarios run as a role that can neither run programs nor read files.
CREATE ROLE leaselab LOGIN;
-- The observer has the same rights. It also puts tables back as they were, without firing triggers.
-- No policy may hide a row from it, or the row would be lost between runs.
CREATE ROLE leaselab_observer LOGIN BYPASSRLS IN ROLE leaselab;
ALTER ROLE leaselab_observer SET session_replication_role = replica;
-- Every start copies this cluster, and the templates are two thirds of it.
UPDATE pg_database SET datistemplate = false;
DROP DATABASE template0;
DROP DATABASE template1;
