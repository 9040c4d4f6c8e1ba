"""The Docker backend."""

from contextlib import AbstractAsyncContextManager
from pathlib import Path

from machinist_config.sandbox import SandboxSettings
from machinist_events.faults import FaultError
from machinist_sandbox.backend import Backend


def open_docker(settings: SandboxSettings, folder: Path) -> AbstractAsyncContextManager[Backend]:
    raise FaultError("The docker sandbox is not built yet.", "Use bubblewrap.")
