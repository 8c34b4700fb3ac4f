"""Prints a value from each source of chance, in the program and on the server."""

import ctypes
import os
import random
import uuid

from common import Database, libc

AT_RANDOM = 25
libc.getauxval.restype = ctypes.c_void_p

print("getrandom", uuid.uuid4())
print("seeded at start", random.random())
print("auxiliary vector", ctypes.string_at(libc.getauxval(AT_RANDOM), 16).hex())
with open("/dev/urandom", "rb") as device:
    print("device", device.read(16).hex())
print("child", os.popen("od -An -N8 -tx8 /dev/urandom").read().strip())
database = Database()
print("server's number", database.ask("SELECT random()"))
print("server's uuid", database.ask("SELECT gen_random_uuid()"))
