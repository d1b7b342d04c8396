"""Ways to catch a run at a chosen moment."""

import contextlib
import fcntl
import time
from pathlib import Path


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.002)
    return value


def process_fields(pid):
    """Those of /proc/PID/stat from the state on; a process that is gone counts as a zombie."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return ["Z", *"0" * 11]


def children_of(parent):
    everyone = {
        int(entry.name): process_fields(entry.name) for entry in Path("/proc").glob("[0-9]*")
    }
    return [
        pid for pid, fields in everyone.items() if int(fields[1]) == parent and fields[0] != "Z"
    ]


@contextlib.contextmanager
def held_at(lab, folder, *arguments):
    """Starts flowrun, and holds it where it has opened its inputs and is about to use `folder`."""
    lock_file = lab.write(f"{folder}/.flowrun-lock", b"")
    with lock_file.open("r+b") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        process = lab.start(*arguments)
        inode = f":{lock_file.stat().st_ino} "
        wait_until(lambda: Path("/proc/locks").read_text().count(inode) == 2)
        yield process
