"""An SSH key in the only form that ssh-keygen takes: private to us, and with plain line ends."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from machinist_events.faults import FaultError

REMEDY = "Set commits.signing_key_file to a private SSH key that has no passphrase."


@contextmanager
def usable_copy(file: Path) -> Iterator[str]:
    """A mounted secret is often readable by its group, and a pasted one lacks its last line end."""
    try:
        key = file.read_text(encoding="utf-8-sig", errors="replace").strip()
    except OSError as error:
        raise FaultError(f"Cannot read {file} ({error.strerror})", REMEDY) from error
    with tempfile.NamedTemporaryFile("w", prefix="machinist-key-") as copy:
        print(key, file=copy, flush=True)
        yield copy.name
