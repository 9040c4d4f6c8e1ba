"""The `[gateway]` table."""

from pathlib import Path

from machinist_config.values import Table


class MirrorSettings(Table, frozen=True):
    """A private package index, with `user` and `password_file`, or `token_file`, or neither."""

    url: str
    user: str | None = None
    password_file: Path | None = None
    token_file: Path | None = None


class GatewaySettings(Table, frozen=True):
    proxy: str | None = None
    ca_file: Path | None = None
    python_mirror: MirrorSettings | None = None
    npm_mirror: MirrorSettings | None = None
