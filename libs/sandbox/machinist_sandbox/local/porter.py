"""Makes sockets in the networks of sandboxes, so that no sandbox needs a program of ours for it.

Only a process with one thread can enter a user namespace, and it cannot leave again. So this one
forks for each request. It ends with its input.
"""

import fcntl
import os
import signal
import socket
import sys

_NS_GET_USERNS = 0xB701
_BACKLOG = 256


def main() -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # the kernel reaps
    requests, port = socket.socket(fileno=0), int(sys.argv[1])
    while fds := socket.recv_fds(requests, 1, 2)[1]:
        if os.fork() == 0:
            network, reply = fds[0], socket.socket(fileno=fds[1])
            try:
                _hand_out(network, port, reply)
            except OSError as error:
                reply.send(str(error).encode())
            finally:
                os._exit(0)
        for fd in fds:
            os.close(fd)


def _hand_out(network: int, port: int, reply: socket.socket) -> None:
    """Send a listener on the port, and a socket that is not connected."""
    owner = fcntl.ioctl(network, _NS_GET_USERNS)
    if not os.path.samestat(os.fstat(owner), os.stat("/proc/self/ns/user")):  # noqa: PTH116
        os.setns(owner, os.CLONE_NEWUSER)
    os.setns(network, os.CLONE_NEWNET)
    with socket.socket() as listener, socket.socket() as probe:
        listener.bind(("", port))  # it has only loopback, which may not be up yet
        listener.listen(_BACKLOG)
        socket.send_fds(reply, [b"\n"], [listener.fileno(), probe.fileno()])


if __name__ == "__main__":
    main()
