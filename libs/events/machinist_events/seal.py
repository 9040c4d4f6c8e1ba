"""Anybody can compute a chain again, so a commit made at rest ends in a signed line.

The signature is the line's last field, and covers the line as it reads without it. Through `prev`,
that vouches for every line before.
"""

import hashlib
from base64 import b64decode, b64encode
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Self

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

_FIELD = b',"signature":"'


@dataclass(frozen=True)
class SealKey:
    private: Ed25519PrivateKey

    @classmethod
    def generate(cls) -> Self:
        return cls(Ed25519PrivateKey.generate())

    @cached_property
    def public(self) -> str:
        return public_text(self.private.public_key())

    def sign(self, line: bytes) -> bytes:
        return b'%s%s%s"}' % (line[:-1], _FIELD, b64encode(self.private.sign(line)))


def public_text(key: Ed25519PublicKey) -> str:
    """A public key as a seal holds it, which is also the middle line of its PEM file."""
    form = serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo
    return b64encode(key.public_bytes(*form)).decode()


def fingerprint(public: str) -> str:
    return f"sha256:{hashlib.sha256(b64decode(public)).hexdigest()}"


def is_signed(line: bytes, public: str) -> bool:
    unsigned, _, rest = line.rpartition(_FIELD)
    try:
        signature = b64decode(rest[:-2])
        _loaded(public).verify(signature, unsigned + b"}")
    except InvalidSignature, UnsupportedAlgorithm, ValueError:
        return False
    return rest == b64encode(signature) + b'"}'  # base64 has several spellings of one value


@lru_cache(maxsize=64)
def _loaded(public: str) -> Ed25519PublicKey:
    key = serialization.load_der_public_key(b64decode(public))
    if not isinstance(key, Ed25519PublicKey):
        raise ValueError("not an Ed25519 key")
    return key
