"""Asks a port on loopback whether anything is there."""

import socket
from contextlib import suppress

_WAIT_S = 5


def knock(probe: socket.socket, port: int, greeting: bytes) -> bytes | None:
    """None if the port is closed, else the start of the reply to the greeting, if there is one."""
    probe.settimeout(_WAIT_S)
    if probe.connect_ex(("127.0.0.1", port)):
        return None
    if greeting:
        with suppress(OSError):
            probe.sendall(greeting)
            return probe.recv(1024)
    return b""
