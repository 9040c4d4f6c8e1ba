"""Runs one command on the host, and ends all that it started when it exits or its owner does."""

import ctypes
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress

import psutil

_PR_SET_CHILD_SUBREAPER = 36
_ROUNDS_MAX = 1000


def main() -> None:
    orders = socket.socket(fileno=int(sys.argv[1])).makefile("rb")
    order = json.loads(orders.readline())
    if sys.platform == "linux":
        # Processes that detach themselves become our children instead of init's.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    command = subprocess.Popen(order["argv"], env=order["env"], cwd=order["cwd"], process_group=0)

    def outlive_nobody() -> None:
        with suppress(OSError):
            os.read(orders.fileno(), 1)
        command.kill()

    threading.Thread(target=outlive_nobody, daemon=True).start()
    exit_code = command.wait()
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(command.pid, signal.SIGKILL)
    _end_descendants()
    sys.exit(exit_code if exit_code >= 0 else 128 - exit_code)


def _end_descendants() -> None:
    for _ in range(_ROUNDS_MAX):
        try:
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        except ChildProcessError:
            return
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                process.kill()
        time.sleep(0.01)


if __name__ == "__main__":
    main()
