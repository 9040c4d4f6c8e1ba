"""What one step may do through the gateway, and what it did."""

import secrets
from dataclasses import dataclass, field
from typing import Literal

from machinist_events.faults import Fault
from machinist_events.usage import Tokens

type Vendor = Literal["anthropic", "openai"]


def url_variable(vendor: Vendor) -> str:
    return f"{vendor.upper()}_BASE_URL"


@dataclass(frozen=True)
class Upstream:
    """A model endpoint and its real credential, which never enters a sandbox."""

    vendor: Vendor
    base_url: str
    headers: frozendict[str, str] = field(repr=False)
    key_variable: str = "the model key's variable"  # named in a remedy


@dataclass
class Allowance:
    """The tokens that an issue has left. Its steps that run side by side share one."""

    tokens_left: int


@dataclass(frozen=True)
class ModelAccess:
    upstreams: tuple[Upstream, ...]
    allowance: Allowance
    token: str = field(default_factory=lambda: f"machinist-{secrets.token_hex(16)}", repr=False)


@dataclass(frozen=True)
class Permit:
    hosts: frozenset[str] = frozenset()
    any_public_host: bool = False  # only for `setup` at the base commit
    model: ModelAccess | None = None


@dataclass
class Traffic:
    tokens: Tokens = field(default_factory=Tokens)
    hosts: set[str] = field(default_factory=set)
    refused: dict[str, str] = field(default_factory=dict)  # host: the key that would allow it
    over_budget: bool = False
    model_fault: Fault | None = None  # why the last model call failed, if it did
    model: str | None = None  # the one that the first call asked for
