"""One pass of a reaper that reads the date first and connects afterwards, as an ORM's user does."""

from datetime import datetime, timezone

from common import Database

now = datetime.now(timezone.utc)
Database().ask(f"UPDATE jobs SET state = 'queued' WHERE state = 'running' AND expires_at < '{now}'")
