"""This process's one `flowrun serve`, which keeps devices and compiled programs between calls."""

import atexit
import contextlib
import json
import os
import socket
import struct
import subprocess
import threading
from typing import Any

from flowrun_engine import program

from ._results import Error, Invalid

HEADER = struct.Struct("=QQ")  # the kind of message, and its length
SECONDS_TO_STOP = 5


class Server:
    def __init__(self) -> None:
        self.socket, theirs = socket.socketpair()
        self.socket.settimeout(None)  # whatever the default is
        try:
            # In a session of its own it misses a Ctrl-C that is meant for other code.
            self.process = subprocess.Popen(
                [program(), "serve"],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                start_new_session=True,
            )
        except OSError as fault:
            self.socket.close()
            raise Error(f"cannot start flowrun: {fault}; install flowrun-engine again") from fault
        finally:
            theirs.close()

    def exchange(self, request: bytes) -> bytearray:
        self.socket.sendall(HEADER.pack(0, len(request)) + request, socket.MSG_NOSIGNAL)
        return self._receive(HEADER.unpack(self._receive(HEADER.size))[1])

    def _receive(self, size: int) -> bytearray:
        data = bytearray(size)
        rest = memoryview(data)
        while rest:
            count = self.socket.recv_into(rest)
            if count == 0:
                raise EOFError
            rest = rest[count:]
        return data

    def stop(self) -> None:
        """It ends any job when it finds the socket closed. Its worker dies with it."""
        with contextlib.suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)
        self.socket.close()
        try:
            self.process.wait(SECONDS_TO_STOP)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()


_lock = threading.RLock()
_server: "Server | None" = None


def ask(request: "dict[str, Any]") -> "dict[str, Any]":
    """Threads take turns."""
    global _server
    try:
        message = json.dumps(request, ensure_ascii=False).encode()
    except UnicodeEncodeError as fault:
        text = fault.object[max(0, fault.start - 4) : fault.end]
        raise Invalid(f"{text!r} is no valid Unicode; rename the file, or mend the text") from None
    with _lock:
        while True:
            was_warm = _server is not None
            server = _server = _server or Server()
            try:
                return json.loads(server.exchange(message))
            except (ConnectionError, EOFError) as fault:
                close()
                # One that died before it read the request is no fault of this job.
                if not was_warm or isinstance(fault, EOFError):
                    code = server.process.returncode
                    raise Error(f"flowrun ended during the job, with status {code}") from None
            except BaseException:
                close()
                raise


def close() -> None:
    """Ends the worker, which frees its devices and memory. The next call starts another."""
    global _server
    with _lock:
        server, _server = _server, None
        if server:
            server.stop()


def _close_at_exit() -> None:
    # A daemon thread may hold the lock for a job, which need not be waited for.
    if _server:
        _server.stop()


def _forget_the_parents() -> None:
    global _lock, _server
    if _server:
        _server.socket.close()
        _server.process.returncode = 0  # it is no child of this process
    _lock, _server = threading.RLock(), None


atexit.register(_close_at_exit)
os.register_at_fork(after_in_child=_forget_the_parents)
