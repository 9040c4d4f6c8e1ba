"""The two tokens. An operator may do everything; a reader may see everything and change nothing."""

import hmac
from dataclasses import dataclass, field
from typing import Literal

type Role = Literal["operator", "reader"]

READ_ONLY = "This token is read-only. Use the server's worker.token to change anything."


@dataclass(frozen=True)
class Tokens:
    by_role: frozendict[Role, str] = field(repr=False)

    def role_of(self, given: str) -> Role | None:
        matches = (role for role, token in self.by_role.items() if same(given.strip(), token))
        return next(matches, None)


def same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())
