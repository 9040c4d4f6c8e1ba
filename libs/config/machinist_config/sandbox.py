"""The `[sandbox]` table."""

from typing import Annotated, Literal

from msgspec import Meta

from machinist_config.values import Duration, Table


class SandboxSettings(Table, frozen=True):
    kind: Literal["docker", "bubblewrap", "kubernetes", "host"] | None = None
    helper_image: str = "python:3.15"
    private_hosts: tuple[str, ...] = ()
    memory_mb: Annotated[int, Meta(ge=32)] = 8192
    processes: Annotated[int, Meta(ge=16)] = 2048
    output_kb: Annotated[int, Meta(ge=1)] = 8192
    setup_timeout: Duration = Duration(1800)
    service_timeout: Duration = Duration(60)
    grace: Duration = Duration(5)
    cache_entries: Annotated[int, Meta(ge=0)] = 8
