"""A worker that, before it connects, makes each thing that a copy must get anew. Then it uses them up.

Each time that it has connected, it adds a line to `checks`: its process id, and whether all was as it should be.
"""

import mmap
import os
import select
import signal
import socket
import threading
import time
from queue import Queue

from common import Database, libc, timespec

process = os.getpid()
reader, writer = os.pipe()
os.write(writer, b"waiting")
left, right = socket.socketpair()
counter = os.eventfd(3)
timer = libc.timerfd_create(time.CLOCK_MONOTONIC, 0)
libc.timerfd_settime(timer, 0, timespec(0, 0.1), None)
watched = select.epoll()
watched.register(right, select.EPOLLIN)
source = os.open(__file__, os.O_RDONLY)
shared = mmap.mmap(-1, 1)
questions, answers = Queue(), Queue()
helper = threading.Thread(target=lambda: answers.put(questions.get(timeout=60)))
helper.start()
signals = []
signal.signal(signal.SIGUSR1, lambda number, _: signals.append(number))

database = Database()

left.send(b"x")
left.shutdown(socket.SHUT_WR)
questions.put("asked")
helper.join()
os.kill(process, signal.SIGUSR1)
signal.pthread_kill(threading.get_ident(), signal.SIGUSR1)
shared[0] += 1
checks = [
    os.getpid() == process,
    os.read(reader, 100) == b"waiting",
    watched.poll(0) == [(right.fileno(), select.EPOLLIN)],
    right.recv(100) == b"x",
    os.eventfd_read(counter) == 3,
    os.read(timer, 8)[0] == 1,
    os.read(source, 5) == b'"""A ',
    shared[0] == 1,
    answers.get() == "asked",
    len(signals) == 2,
]
watched.unregister(right)
with open("checks", "a") as log:
    print(process, all(checks) or checks, file=log)

while True:
    if job := database.ask("SELECT id || ', ' || token FROM claim()"):
        database.ask(f"SELECT complete({job})")
    else:
        time.sleep(1)
