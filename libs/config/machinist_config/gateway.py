"""The `[gateway]` table."""

from pathlib import Path

from machinist_config.values import Table


class GatewaySettings(Table, frozen=True):
    proxy: str | None = None
    ca_file: Path | None = None
