"""A polling worker with blocking sleeps and a heartbeat thread. usage: blocking.py [unfenced]"""

import os
import sys
import threading
import time
import uuid

import psycopg
from psycopg.rows import TupleRow

POLL, HEARTBEAT, WORK = 1, 2, 3
IS_FENCED = "unfenced" not in sys.argv

Connection = psycopg.Connection[TupleRow]


def beat(db: Connection, job: int, token: int, done: threading.Event) -> None:
    try:
        while not done.wait(HEARTBEAT):
            db.execute("SELECT renew(%s, %s)", (job, token))
    except psycopg.Error as error:
        print(error, file=sys.stderr)


def run(db: Connection, job: int, token: int) -> None:
    done = threading.Event()
    heart = threading.Thread(target=beat, args=(db, job, token, done))
    heart.start()
    time.sleep(WORK)
    done.set()
    heart.join()
    db.execute("SELECT complete(%s, %s)", (job, token if IS_FENCED else None))


def main() -> None:
    print("I am", uuid.uuid4(), flush=True)
    while True:
        try:
            with psycopg.connect(os.environ["DATABASE_URL"], autocommit=True) as db:
                while True:
                    if row := db.execute("SELECT * FROM claim()").fetchone():
                        run(db, *row)
                    else:
                        time.sleep(POLL)
        except psycopg.Error as error:
            print(error, file=sys.stderr)
            time.sleep(POLL)


main()
