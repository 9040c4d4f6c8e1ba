"""Anybody can compute a chain again, so a commit made at rest ends in a signed line.

The signature is the line's last field, and covers the line as it reads without it. Through `prev`,
that vouches for every line before.
"""

import hashlib
from base64 import b64decode, b64encode
from functools import cached_property
from typing import Self

lazy from cryptography.hazmat.primitives import serialization
lazy from cryptography.hazmat.primitives.asymmetric.ed25519 import (
    Ed25519PrivateKey,
    Ed25519PublicKey,
)
lazy from nacl.exceptions import BadSignatureError
lazy from nacl.signing import VerifyKey

_FIELD = b',"signature":"'
_ED25519 = bytes.fromhex("302a300506032b6570032100")  # how each such key begins in DER (RFC 8410)


class SealKey:
    def __init__(self, private: Ed25519PrivateKey) -> None:
        self.private = private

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
    """libsodium takes about half as long over this as the OpenSSL in `cryptography` does."""
    unsigned, _, rest = line.rpartition(_FIELD)
    try:
        key, signature = b64decode(public), b64decode(rest[:-2])
        VerifyKey(key[len(_ED25519) :]).verify(unsigned + b"}", signature)
    except BadSignatureError, ValueError:
        return False
    # base64 has several spellings of one value.
    return key.startswith(_ED25519) and rest == b64encode(signature) + b'"}'
