"""Under bubblewrap: hands out sockets of the sandbox's network, then becomes the command.

The command's environment arrives only here, after every privilege is gone.
"""

import json
import os
import resource
import signal
import socket
import sys


def main() -> None:
    with socket.socket(fileno=int(sys.argv[1])) as owner, owner.makefile("rb") as orders:
        order = json.loads(orders.readline())
        listener = socket.create_server(("127.0.0.1", order["gateway_port"]), backlog=256)
        probe = socket.socket()
        socket.send_fds(owner, [b"\n"], [listener.fileno(), probe.fileno()])
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.umask(0o022)
    _lower(resource.RLIMIT_CORE, 0)
    _lower(resource.RLIMIT_NPROC, order["processes"])
    _lower(resource.RLIMIT_DATA, order["memory_bytes"])
    os.execve(order["argv"][0], order["argv"], order["env"])


def _lower(limit: int, value: int) -> None:
    _, ceiling = resource.getrlimit(limit)
    if ceiling != resource.RLIM_INFINITY:
        value = min(value, ceiling)
    resource.setrlimit(limit, (value, value))
