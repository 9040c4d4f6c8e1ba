"""Where the key that seals logs comes from. Only a process with an orchestrator asks for it."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization as forms
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from machinist_cli.home import Home
from machinist_events.faults import FaultError
from machinist_events.seal import SealKey

VARIABLE = "MACHINIST_SEAL_KEY"


def seal_key(home: Home) -> SealKey:
    if text := os.environ.get(VARIABLE, "").strip():
        return _parse(text.encode(), f"${VARIABLE}")
    if file := home.settings.audit.seal_key_file:
        if not file.is_file():
            raise FaultError(f"There is no seal key at {file}", "Correct audit.seal_key_file.")
        return _parse(file.read_bytes(), str(file))
    file = home.path / "seal.key"
    if not file.exists():
        _create(file)
    key = _parse(file.read_bytes(), str(file))
    public = key.private.public_key().public_bytes(
        forms.Encoding.PEM, forms.PublicFormat.SubjectPublicKeyInfo
    )
    with (home.path / "seal.pub").open("a+b") as published:  # older seals need the earlier keys
        published.seek(0)
        if public not in published.read():
            published.write(public)
    return key


def _create(file: Path) -> None:
    """Whole or not at all, and once though several processes start together."""
    with tempfile.NamedTemporaryFile(dir=file.parent) as draft:
        draft.write(
            SealKey.generate().private.private_bytes(
                forms.Encoding.PEM, forms.PrivateFormat.PKCS8, forms.NoEncryption()
            )
        )
        draft.flush()
        os.fsync(draft.fileno())
        with suppress(FileExistsError):
            file.hardlink_to(draft.name)


def _parse(pem: bytes, source: str) -> SealKey:
    with suppress(ValueError, TypeError, UnsupportedAlgorithm):
        if isinstance(key := forms.load_pem_private_key(pem, None), Ed25519PrivateKey):
            return SealKey(key)
    raise FaultError(
        f"{source} is not an Ed25519 private key in PEM form, without a passphrase",
        "Make one with `openssl genpkey -algorithm ed25519`.",
    )
