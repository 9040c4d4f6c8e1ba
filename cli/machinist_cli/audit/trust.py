"""What an auditor brings from elsewhere: the keys to trust, and the head to expect."""

import json
import re
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from machinist_events.faults import FaultError
from machinist_events.seal import fingerprint, public_text

_FINGERPRINT = re.compile(r"(?:sha256:)?([0-9a-f]{64})", re.IGNORECASE)
_KEY = re.compile(r"-----BEGIN [A-Z ]+-----[^-]+-----END [A-Z ]+-----|ssh-ed25519 \S+")
_FILE_BYTES_MAX = 1_000_000


def head_in(typed: str) -> str:
    if not (found := re.fullmatch(r"(?:sha256:)?([0-9a-f]{12,64})", typed.strip().lower())):
        raise FaultError(
            f"--head {typed!r} is not a SHA-256 in hex",
            "Copy it from the state comment's last line.",
        )
    return found[1]


def fingerprints_in(given: str) -> set[str]:
    """A fingerprint, or a file of keys or fingerprints."""
    if found := _FINGERPRINT.fullmatch(given.strip()):
        return {f"sha256:{found[1].lower()}"}
    remedy = "Give an Ed25519 public key in PEM form, such as the orchestrator's seal.pub."
    try:
        with Path(given).open("rb") as file:
            saved = file.read(_FILE_BYTES_MAX)
        text = saved.decode(json.detect_encoding(saved))
        keys = {fingerprint(public_text(_public(each))) for each in _KEY.findall(text)}
    except (OSError, ValueError, TypeError, UnsupportedAlgorithm) as error:
        cause = error.strerror if isinstance(error, OSError) else "it holds no Ed25519 key"
        raise FaultError(f"Cannot use the key {given}: {cause}", remedy) from error
    if not (keys := keys | {f"sha256:{each.lower()}" for each in _FINGERPRINT.findall(text)}):
        raise FaultError(f"{given} holds no key", remedy)
    return keys


def _public(text: str) -> Ed25519PublicKey:
    data = "\n".join(filter(None, map(str.strip, text.splitlines()))).encode()
    key: object
    if text.startswith("ssh-"):
        key = serialization.load_ssh_public_key(data)
    elif "PRIVATE KEY" in text:
        key = serialization.load_pem_private_key(data, None).public_key()
    else:
        key = serialization.load_pem_public_key(data)
    if not isinstance(key, Ed25519PublicKey):
        raise ValueError("not an Ed25519 key")
    return key
