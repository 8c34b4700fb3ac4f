"""A polling worker on asyncio, with a heartbeat task. usage: event_loop.py [unfenced]"""

import asyncio
import os
import sys
import uuid

import psycopg
from psycopg.rows import TupleRow

POLL, HEARTBEAT, WORK = 1, 2, 3
IS_FENCED = "unfenced" not in sys.argv

Connection = psycopg.AsyncConnection[TupleRow]


async def beat(db: Connection, job: int, token: int, work: asyncio.Task[None]) -> None:
    while True:
        await asyncio.wait([work], timeout=HEARTBEAT)
        if work.done():
            return
        await db.execute("SELECT renew(%s, %s)", (job, token))


async def poll(db: Connection) -> None:
    cursor = await db.execute("SELECT * FROM claim()")
    if row := await cursor.fetchone():
        job, token = row
        await beat(db, job, token, asyncio.create_task(asyncio.sleep(WORK)))
        await db.execute("SELECT complete(%s, %s)", (job, token if IS_FENCED else None))
    else:
        await asyncio.sleep(POLL)


async def main() -> None:
    print("I am", uuid.uuid4(), flush=True)
    url = os.environ["DATABASE_URL"]
    while True:
        try:
            async with await Connection.connect(url, autocommit=True) as db:
                while True:
                    await poll(db)
        except psycopg.Error as error:
            print(error, file=sys.stderr)
            await asyncio.sleep(POLL)


asyncio.run(main())
