"""Where the key that seals logs comes from. Only a process with an orchestrator asks for it."""

import os
from contextlib import suppress

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization as forms
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from machinist_cli.audit.files import create_secret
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
        create_secret(file, _new_pem())
    key = _parse(file.read_bytes(), str(file))
    public = key.private.public_key().public_bytes(
        forms.Encoding.PEM, forms.PublicFormat.SubjectPublicKeyInfo
    )
    with (home.path / "seal.pub").open("a+b") as published:  # older seals need the earlier keys
        published.seek(0)
        if public not in published.read():
            published.write(public)
    return key


def _new_pem() -> bytes:
    private = SealKey.generate().private
    return private.private_bytes(
        forms.Encoding.PEM, forms.PrivateFormat.PKCS8, forms.NoEncryption()
    )


def _parse(pem: bytes, source: str) -> SealKey:
    with suppress(ValueError, TypeError, UnsupportedAlgorithm):
        if isinstance(key := forms.load_pem_private_key(pem, None), Ed25519PrivateKey):
            return SealKey(key)
    raise FaultError(
        f"{source} is not an Ed25519 private key in PEM form, without a passphrase",
        "Make one with `openssl genpkey -algorithm ed25519`.",
    )
