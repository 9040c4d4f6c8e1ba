"""A repository's `.machinist.toml`. A key that is None is left to the layer below."""

from collections.abc import Iterable
from pathlib import Path

from machinist_config import parsing
from machinist_config.values import Table
from machinist_events.policy import Service

FILE = ".machinist.toml"


class RepositorySettings(Table, frozen=True):
    setup: tuple[str, ...] | None = None
    test: tuple[str, ...] | None = None
    image: str | None = None
    env: frozendict[str, str] | None = None
    protected_paths: tuple[str, ...] | None = None
    allow_hosts: tuple[str, ...] | None = None
    services: frozendict[str, Service] | None = None

    def __post_init__(self) -> None:
        _check_variables(self.env or (), "env")
        for name, service in (self.services or {}).items():
            if (service.image is None) == (service.command is None):
                raise ValueError(f"`services.{name}` needs one of `image` and `command`")
            if not 0 < service.port < 65536:
                raise ValueError(f"`services.{name}.port` is not a port number")
            _check_variables(service.env, f"services.{name}.env")

    def over(self, below: RepositorySettings) -> RepositorySettings:
        keys = RepositorySettings.__struct_fields__
        layers = {key: self if getattr(self, key) is not None else below for key in keys}
        return RepositorySettings(**{key: getattr(layer, key) for key, layer in layers.items()})


def _check_variables(names: Iterable[str], table: str) -> None:
    for name in names:
        if not name or "=" in name or "\0" in name:
            raise ValueError(f"{name!r} in `{table}` cannot be the name of a variable")


def read(data: bytes, file: str) -> RepositorySettings:
    values = parsing.parse(data, RepositorySettings, file)
    return parsing.build(values, RepositorySettings, file, Path())
