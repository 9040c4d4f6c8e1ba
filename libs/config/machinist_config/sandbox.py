"""The `[sandbox]` table."""

from typing import Annotated, Literal

from msgspec import Meta

from machinist_config.values import Duration, Table

type SandboxKind = Literal["docker", "bubblewrap", "kubernetes", "host"]


class Toleration(Table, frozen=True, omit_defaults=True):
    key: str | None = None
    operator: Literal["Equal", "Exists"] = "Equal"
    value: str | None = None
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] | None = None


class KubernetesSettings(Table, frozen=True):
    namespace: Annotated[str, Meta(pattern=r"^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?\Z")] = (
        "machinist-sandboxes"
    )
    accept_unenforced_network_policies: bool = False
    runtime_class: str | None = None
    node_selector: frozendict[str, str] = frozendict()
    tolerations: tuple[Toleration, ...] = ()
    image_pull_secrets: tuple[str, ...] = ()
    annotations: frozendict[str, str] = frozendict()
    cpu_request: Annotated[float, Meta(ge=0.001)] = 0.25
    cpu_limit: Annotated[float, Meta(ge=0.1)] = 4
    memory_request_mb: Annotated[int, Meta(ge=1)] = 1024
    disk_mb: Annotated[int, Meta(ge=16)] = 20480
    schedule_timeout: Duration = Duration(120)
    start_timeout: Duration = Duration(600)
    deadline: Duration = Duration(6 * 3600)


class SandboxSettings(Table, frozen=True):
    kind: SandboxKind | None = None
    helper_image: str = "python:3.15"
    private_hosts: tuple[str, ...] = ()
    memory_mb: Annotated[int, Meta(ge=32)] = 8192
    processes: Annotated[int, Meta(ge=16)] = 2048
    output_kb: Annotated[int, Meta(ge=1)] = 8192
    setup_timeout: Duration = Duration(1800)
    service_timeout: Duration = Duration(60)
    grace: Duration = Duration(5)
    cache_entries: Annotated[int, Meta(ge=0)] = 8
    kubernetes: KubernetesSettings = KubernetesSettings()
