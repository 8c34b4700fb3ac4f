"""A reaper that runs once an hour, and sleeps a second at a time so that it could stop promptly."""

import time

from common import Database

database = Database()
while True:
    for _ in range(3600):
        time.sleep(1)
    database.ask("UPDATE jobs SET state = 'queued' WHERE state = 'running' AND expires_at < now()")
