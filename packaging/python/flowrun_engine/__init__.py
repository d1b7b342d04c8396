"""Holds the flowrun program. It is apart from `flowrun` so that the command need not load NumPy."""

import os
import signal
import sys


def program() -> str:
    """The path of the program: the wheel's own, unless FLOWRUN_PROGRAM names another build."""
    own = os.path.join(os.path.dirname(os.path.abspath(__file__)), "bin", "flowrun")
    return os.environ.get("FLOWRUN_PROGRAM", own)


def main() -> None:
    """Becomes the program, as the `flowrun` command."""
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and exec would keep that
    os.execv(program(), [program(), *sys.argv[1:]])
