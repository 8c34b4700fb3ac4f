"""A worker with an unfenced completion, which it gives up if that takes more than five seconds."""

import signal
import time

from common import Database


def give_up(*_):
    raise TimeoutError


signal.signal(signal.SIGALRM, give_up)
while True:
    database = Database()
    try:
        while True:
            if job := database.ask("SELECT id FROM claim()"):
                signal.alarm(5)
                for sql in ["BEGIN", f"SELECT complete({job}, NULL)", "COMMIT"]:
                    database.ask(sql)
                signal.alarm(0)
            time.sleep(1)
    except TimeoutError:
        database.link.shutdown(2)
