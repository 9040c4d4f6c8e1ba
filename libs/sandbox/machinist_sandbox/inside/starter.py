"""Under bubblewrap: hands out sockets of the sandbox's network, then becomes the command.

The command's environment arrives only here, after every privilege is gone. Every command waits for
this, so it uses the modules under `os`, `signal` and `socket`, which would treble its time.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import marshal
import posix
import resource
import sys
lazy import os

lazy from machinist_sandbox.inside import chores


def main() -> None:
    descriptor = int(sys.argv.pop(1))
    with open(descriptor, "rb", closefd=False) as orders:
        order = marshal.load(orders)
    _hand_out_sockets(_socket.socket(fileno=descriptor), order["gateway_port"])
    posix.umask(0o022)
    _lower(resource.RLIMIT_CORE, 0)
    _lower(resource.RLIMIT_NPROC, order["processes"])
    _lower(resource.RLIMIT_DATA, order["memory_bytes"])
    if order["is_chore"]:  # which needs no second interpreter
        os.environ.update(order["env"])
        sys.argv[1:] = order["argv"]
        chores.main()
    else:
        for number in (_signal.SIGPIPE, _signal.SIGXFSZ):
            _signal.signal(number, _signal.SIG_DFL)
        posix.execve(order["argv"][0], order["argv"], order["env"])


def _hand_out_sockets(owner: _socket.socket, gateway_port: int) -> None:
    listener, probe = _socket.socket(), _socket.socket()
    listener.bind((b"127.0.0.1", gateway_port))  # a text would load the IDNA codec
    listener.listen(256)
    descriptors = b"".join(each.fileno().to_bytes(4, sys.byteorder) for each in (listener, probe))
    owner.sendmsg([b"\n"], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, descriptors)])
    for each in (owner, listener, probe):
        each.close()


def _lower(limit: int, value: int) -> None:
    _, ceiling = resource.getrlimit(limit)
    if ceiling != resource.RLIM_INFINITY:
        value = min(value, ceiling)
    resource.setrlimit(limit, (value, value))
