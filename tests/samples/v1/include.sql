CREATE TABLE tasks (id bigint PRIMARY KEY, status text NOT NULL DEFAULT 'queued', holder text,
                    deadline timestamptz, due timestamptz NOT NULL DEFAULT now(), attempt bigint NOT NULL DEFAULT 0,
                    key text UNIQUE, error text, started timestamptz);
CREATE TABLE payments (task_id bigint NOT NULL);
