-- title: Commits an order, and then enqueues its job
-- extends: fenced
--
-- The queue itself is sound. The order and its job are two transactions.

-- name: setup
CREATE TABLE orders (id bigint PRIMARY KEY);

-- name: enqueue
-- step: order
INSERT INTO orders VALUES (:job);
-- The order is committed. The producer may die here.
-- step: job
INSERT INTO jobs (id) VALUES (:job);

-- name: finally every_order_has_a_job
SELECT id AS order_id FROM orders WHERE id NOT IN (SELECT id FROM jobs);
