"""The `[sandbox]` table."""

from typing import Literal

from machinist_config.values import Table


class SandboxSettings(Table, frozen=True):
    kind: Literal["docker", "bubblewrap", "kubernetes", "host"] | None = None
    helper_image: str = "python:3.15"
    private_hosts: tuple[str, ...] = ()
