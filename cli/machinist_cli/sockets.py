"""HOST:PORT, as `--listen` takes it."""

import socket

from machinist_events.faults import FaultError


def listen_on(address: str) -> tuple[socket.socket, str]:
    """The socket, and its URL as this machine sees it."""
    host, _, port = address.rpartition(":")
    try:
        family = socket.AF_INET6 if host.startswith("[") else socket.AF_INET
        listener = socket.create_server((host.strip("[]") or "127.0.0.1", int(port)), family=family)
    except (OSError, ValueError, OverflowError) as error:
        raise FaultError(
            f"Cannot listen on {address} ({error})", "Give a free HOST:PORT with --listen."
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each answer waits 40 ms
    local = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "[::]": "[::1]"}.get(host, host)
    return listener, f"http://{local}:{listener.getsockname()[1]}"
