"""What our pods look like. Every one passes the restricted level, and ends when its owner does.

A pod's `helper` container is trusted. Its `command` container has the repository's image and a
process namespace of its own. The first process of each only waits on its input, a lifeline.
"""

import platform
import secrets
from collections.abc import Mapping, Sequence
from math import ceil
from typing import Any

import msgspec

from machinist_config.sandbox import SandboxSettings
from machinist_sandbox.backend import CHORE_MEMORY_MB, NOBODY
from machinist_sandbox.steward import PYTHON

type Json = dict[str, Any]

HELPER, COMMAND = "helper", "command"
OURS = frozendict({"app.kubernetes.io/managed-by": "machinist"})
COMPONENT = "app.kubernetes.io/component"
PATIENCE = "machinist/abandoned-after-seconds"  # if it is not running by then
SILENCE_MAX_S = 90
_ARCHITECTURE = "kubernetes.io/arch"
_HELPER_CPU, _HELPER_MEMORY_MB = 0.05, 64
_DISK_REQUEST_MB = 1024
_UNPRIVILEGED = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}

_AWAIT_SILENCE = f"""\
import os, select, signal, sys
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
wait_s = int(sys.argv[1])
while select.select([0], [], [], wait_s)[0] and os.read(0, 4096):
    wait_s = {SILENCE_MAX_S}
"""
# A shell reaps orphans only while it waits for a child, and commands may kill that child.
_AWAIT_END = "trap '' INT; until (while read -r _; do :; done); do :; done 2>/dev/null"


def pod(
    settings: SandboxSettings,
    containers: Sequence[Json],
    volumes: Sequence[Json] = (),
    component: str = "sandbox",
) -> Json:
    cluster = settings.kubernetes
    annotations = {
        "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
        **cluster.annotations,
        PATIENCE: str(_patience_s(settings)),
    }
    spec = {
        "containers": list(containers),
        "volumes": list(volumes),
        # The kernel may answer one greedy process by killing its whole container.
        "restartPolicy": "OnFailure",
        "activeDeadlineSeconds": max(ceil(cluster.deadline), 1),
        "terminationGracePeriodSeconds": 0,
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "hostname": "sandbox",
        "dnsPolicy": "None",
        "dnsConfig": {"nameservers": ["127.0.0.1"]},  # a look-up fails at once
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": NOBODY,
            "runAsGroup": NOBODY,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "runtimeClassName": cluster.runtime_class,
        "nodeSelector": {
            "kubernetes.io/os": "linux",
            _ARCHITECTURE: architecture(settings),
            **cluster.node_selector,
        },
        "tolerations": list(msgspec.to_builtins(cluster.tolerations)),
        "imagePullSecrets": [{"name": name} for name in cluster.image_pull_secrets],
    }
    name = f"{component}-{secrets.token_hex(8)}"
    labels = {**OURS, COMPONENT: component}
    return {"metadata": {"name": name, "labels": labels, "annotations": annotations}, "spec": spec}


def architecture(settings: SandboxSettings) -> str:
    """One for all pods, since what `setup` built in one is used in another."""
    ours = "arm64" if platform.machine() in ("arm64", "aarch64") else "amd64"
    return settings.kubernetes.node_selector.get(_ARCHITECTURE, ours)


def helper(settings: SandboxSettings) -> Json:
    argv = [PYTHON, "-I", "-S", "-c", _AWAIT_SILENCE, str(_patience_s(settings))]
    cluster = settings.kubernetes
    requests = _amounts(min(_HELPER_CPU, cluster.cpu_request), _HELPER_MEMORY_MB)
    limits = _amounts(cluster.cpu_limit, CHORE_MEMORY_MB)
    return _waiting(HELPER, settings.helper_image, argv, requests, limits)


def command(settings: SandboxSettings, image: str) -> Json:
    cluster = settings.kubernetes
    requests = _amounts(
        min(cluster.cpu_request, cluster.cpu_limit),
        min(cluster.memory_request_mb, settings.memory_mb),
    )
    requests["ephemeral-storage"] = f"{min(_DISK_REQUEST_MB, cluster.disk_mb)}Mi"
    limits = _amounts(cluster.cpu_limit, settings.memory_mb)
    return _waiting(COMMAND, image, ["/bin/sh", "-c", _AWAIT_END], requests, limits)


def service(name: str, image: str, arguments: Sequence[str], env: Mapping[str, str]) -> Json:
    """It joins the commands' processes, and so ends with them."""
    return {
        "name": name,
        "image": image,
        "imagePullPolicy": "IfNotPresent",
        "args": [_literal(argument) for argument in arguments],
        "env": [{"name": key, "value": _literal(value)} for key, value in env.items()],
        "targetContainerName": COMMAND,
        "securityContext": _UNPRIVILEGED,
    }


def _waiting(name: str, image: str, argv: Sequence[str], requests: Json, limits: Json) -> Json:
    return {
        "name": name,
        "image": image,
        "imagePullPolicy": "IfNotPresent",
        "command": list(argv),
        "workingDir": "/",
        "stdin": True,
        "stdinOnce": True,
        "resources": {"requests": requests, "limits": limits},
        "securityContext": {**_UNPRIVILEGED, "readOnlyRootFilesystem": True},
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }


def _patience_s(settings: SandboxSettings) -> int:
    """Its owner gives up on a pod well before this, even if their clocks differ."""
    return ceil(settings.kubernetes.start_timeout) + SILENCE_MAX_S


def _amounts(cpu: float, memory_mb: int) -> Json:
    return {"cpu": f"{ceil(cpu * 1000)}m", "memory": f"{memory_mb}Mi"}


def _literal(text: str) -> str:
    """The kubelet expands `$(NAME)` and `$$`."""
    return text.replace("$", "$$")
