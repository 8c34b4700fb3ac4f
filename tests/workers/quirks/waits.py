"""Waits for five minutes in each way that Linux has, and prints how many seconds each took."""

import ctypes
import os
import select
import signal
import threading
import time

from common import Database, libc, timespec

SECONDS = 300
TIMER_ABSTIME = 1


def after(clock):
    return timespec(time.clock_gettime(clock) + SECONDS)


def semaphore():
    memory = ctypes.create_string_buffer(64)
    libc.sem_init(memory, 0, 0)
    return memory


def in_thread(work):
    thread = threading.Thread(target=work)
    thread.start()
    thread.join()


def select_clears_its_set():
    reader, _ = os.pipe()
    assert select.select([reader], [], [], SECONDS) == ([], [], [])


def alarm():
    signal.alarm(SECONDS)
    signal.pause()


def posix_timer():
    timer = ctypes.c_void_p()
    libc.timer_create(time.CLOCK_MONOTONIC, None, ctypes.byref(timer))
    libc.timer_settime(timer, 0, timespec(0, SECONDS), None)
    signal.pause()


def timerfd_of_a_thread_that_has_ended():
    file = libc.timerfd_create(time.CLOCK_MONOTONIC, 0)
    in_thread(lambda: libc.timerfd_settime(file, 0, timespec(0, SECONDS), None))
    os.read(file, 8)


def timerfd_whose_number_was_used_before():
    file = libc.timerfd_create(time.CLOCK_MONOTONIC, 0)
    libc.timerfd_settime(file, 0, timespec(0, 1), None)
    os.close(file)
    assert libc.timerfd_create(time.CLOCK_REALTIME, 0) == file
    assert not select.select([file], [], [], 10)[0]
    libc.timerfd_settime(file, TIMER_ABSTIME, timespec(0, time.time() + SECONDS - 10), None)
    os.read(file, 8)


def sleep_through_an_ignored_signal():
    """The end of a child wakes a traced thread, though the program has no handler for it."""
    if os.fork() == 0:
        time.sleep(100)
        os._exit(0)
    assert libc.poll(None, 0, SECONDS * 1000) == 0


def sleep_that_a_handler_cuts_short():
    left = timespec(0)
    signal.alarm(100)
    assert libc.nanosleep(timespec(SECONDS), left) == -1
    libc.nanosleep(left, None)


WAITS = {
    "sleep": lambda: libc.sleep(SECONDS),
    "sleep until a date": lambda: libc.clock_nanosleep(
        time.CLOCK_REALTIME, TIMER_ABSTIME, after(time.CLOCK_REALTIME), None
    ),
    "poll": lambda: libc.poll(None, 0, SECONDS * 1000),
    "ppoll": lambda: libc.ppoll(None, 0, timespec(SECONDS), None),
    "epoll": lambda: select.epoll().poll(SECONDS),
    "semaphore until a date": lambda: libc.sem_timedwait(semaphore(), after(time.CLOCK_REALTIME)),
    "event": lambda: threading.Event().wait(SECONDS),
    "sigtimedwait": lambda: signal.sigtimedwait([signal.SIGUSR1], SECONDS),
    "thread": lambda: in_thread(lambda: time.sleep(SECONDS)),
} | {
    wait.__name__: wait
    for wait in [
        select_clears_its_set,
        alarm,
        posix_timer,
        timerfd_of_a_thread_that_has_ended,
        timerfd_whose_number_was_used_before,
        sleep_through_an_ignored_signal,
        sleep_that_a_handler_cuts_short,
    ]
}

Database()
signal.signal(signal.SIGALRM, lambda *_: None)
print("day", libc.time(None) // 86400)
for name, wait in WAITS.items():
    began = time.monotonic()
    wait()
    print(name, round(time.monotonic() - began))

began = time.monotonic()
while time.monotonic() < began + 0.002:
    pass
print("a loop that spins on the clock has ended")
