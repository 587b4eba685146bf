"""A script: `python guard.py COMMAND...` runs the command until its own standard input closes.

The system closes that pipe when the process at the other end dies, even by `kill -9`.
"""

import os
import subprocess
import sys
import threading
from contextlib import suppress

import psutil


def _kill_tree(process: psutil.Process) -> None:
    with suppress(psutil.NoSuchProcess):
        process.suspend()  # so that it starts no child after they have been listed
        for child in process.children():
            _kill_tree(child)
        process.kill()


def main() -> int:
    command = psutil.Popen(sys.argv[1:], stdin=subprocess.DEVNULL)

    def watch() -> None:
        os.read(sys.stdin.fileno(), 1)
        _kill_tree(command)

    threading.Thread(target=watch, daemon=True).start()
    try:
        return int(command.wait() != 0)
    finally:
        _kill_tree(command)


if __name__ == "__main__":
    sys.exit(main())
