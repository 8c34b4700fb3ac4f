"""What the small programs for the supervisor share: the C library, and just enough of PostgreSQL's protocol."""

import ctypes
import os
import socket
import struct

libc = ctypes.CDLL(None, use_errno=True)


def timespec(*seconds):
    """One timespec for each number. Two make an itimerspec."""
    parts = [part for value in seconds for part in (int(value), int(value % 1 * 1e9))]
    return (ctypes.c_long * len(parts))(*parts)


class Database:
    def __init__(self):
        self.link = socket.create_connection((os.environ["PGHOST"], int(os.environ["PGPORT"])))
        self.file = self.link.makefile("rb")
        self.send(b"", struct.pack("!i", 3 << 16) + b"user\0worker\0\0")
        self.receive()
        self.send(b"p", os.environ["PGPASSWORD"].encode() + b"\0")
        self.answer()

    def send(self, tag, body):
        self.link.sendall(tag + struct.pack("!i", len(body) + 4) + body)

    def receive(self):
        tag, length = struct.unpack("!ci", self.file.read(5))
        return tag, self.file.read(length - 4)

    def answer(self):
        value = None
        while (message := self.receive())[0] != b"Z":
            if message[0] == b"E":
                raise RuntimeError(message[1])
            if message[0] == b"D":
                value = message[1][6:].decode()
        return value

    def ask(self, sql):
        """The one value of the last row, if there is a row."""
        self.send(b"Q", sql.encode() + b"\0")
        return self.answer()
