"""A shop whose worker writes an invoice for each order. It has a race, which the tutorial finds and mends.

usage: python shop.py migrate | order | work
"""
import os
import sys
import time

import psycopg

db = psycopg.connect(os.environ["DATABASE_URL"], autocommit=True)


def migrate() -> None:
    db.execute("""
        CREATE TABLE jobs (
            id serial PRIMARY KEY,
            status text NOT NULL DEFAULT 'waiting',
            attempt int NOT NULL DEFAULT 0,
            locked_until timestamptz);
        CREATE TABLE invoices (job_id int NOT NULL REFERENCES jobs)""")


def order() -> None:
    db.execute("INSERT INTO jobs DEFAULT VALUES")


def claim() -> tuple[int, int] | None:
    return db.execute("""
        UPDATE jobs SET status = 'running', attempt = attempt + 1, locked_until = now() + interval '5 minutes'
        WHERE id = (SELECT id FROM jobs
                    WHERE status = 'waiting' OR status = 'running' AND locked_until < now()
                    ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED)
        RETURNING id, attempt""").fetchone()


def finish(job: int, attempt: int) -> None:
    with db.transaction():
        ended = db.execute("UPDATE jobs SET status = 'done' WHERE id = %s", [job])
        if ended.rowcount == 1:
            db.execute("INSERT INTO invoices VALUES (%s)", [job])


def work() -> None:
    while True:
        if claimed := claim():
            finish(*claimed)
        else:
            time.sleep(10)


{"migrate": migrate, "order": order, "work": work}[sys.argv[1]]()
