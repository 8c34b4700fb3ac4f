-- Lets the scheduler call the stop of stops.sql in a session that has changed its search path.
CREATE FUNCTION pg_catalog.leaselab_stop() RETURNS boolean LANGUAGE plpgsql
AS 'BEGIN RETURN leaselab.leaselab_stop(); END';
