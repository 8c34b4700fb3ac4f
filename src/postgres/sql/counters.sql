-- What clock.sql reads. In a table, time would freeze under REPEATABLE READ.

-- Milliseconds since the run began.
CREATE SEQUENCE @schema.leaselab_clock MINVALUE 0;
SELECT setval('@schema.leaselab_clock', 0);

CREATE SEQUENCE @schema.leaselab_random MINVALUE 0;
