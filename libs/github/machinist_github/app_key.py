"""A GitHub App's private key. It signs short-lived tokens, and is itself never sent."""

import time
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from cryptography.hazmat.primitives.serialization import load_pem_private_key
lazy import jwt

from machinist_events.faults import FaultError

# GitHub takes no token from the future, and none that has over ten minutes left.
_BACKDATE_S = 60
_LIFE_S = 480
_REMEDY = "Set github.private_key_file to the .pem file that the App's settings page generates."


class AppKey:
    scope = "app"
    remedy = "Check this machine's clock, and that github.private_key_file is github.app_id's key."
    expires = False

    def __init__(self, app_id: int | str, file: Path) -> None:
        self.app_id = str(app_id).strip()
        try:
            self.pem = file.read_text(encoding="utf-8-sig").strip()
            key = load_pem_private_key(self.pem.encode(), password=None)
        except OSError as error:
            raise FaultError(f"Cannot read {file} ({error.strerror})", _REMEDY) from error
        except TypeError as error:
            raise FaultError(f"{file} is locked with a passphrase", _REMEDY) from error
        except (ValueError, UnsupportedAlgorithm) as error:
            raise FaultError(f"{file} is not a private key in PEM form", _REMEDY) from error
        if not isinstance(key, RSAPrivateKey):
            raise FaultError(f"{file} is not an RSA key, as an App's is", _REMEDY)
        self._key = jwt.Key.load(key, "RS256")

    async def token(self, refused: str | None = None) -> str:
        now = int(time.time())
        claims = {"iss": self.app_id, "iat": now - _BACKDATE_S, "exp": now + _LIFE_S}
        return jwt.encode(claims, self._key, "RS256")
