"""A workspace's folders. The helper has them all; a command sees some, and writes to fewer."""

from machinist_config.sandbox import SandboxSettings
from machinist_sandbox.backend import PASSWD_HOME, PATHS, Mounts, Slot
from machinist_sandbox.kubernetes import manifest
from machinist_sandbox.kubernetes.manifest import Json

ROOT = "/machinist"  # in the helper
TMP, SHARED_MEMORY = f"{ROOT}/tmp", "/dev/shm"


def folder(slot: Slot) -> str:
    """As the helper sees it."""
    return f"{ROOT}/{slot}"


def holder(mounts: Mounts, slot: Slot) -> Slot:
    """The slot whose folder has this one's content, which is then unpacked only once."""
    if slot == "history" and mounts.volumes[slot] == mounts.volumes["notes"]:
        return "notes"
    return "files" if slot == "seed-files" else slot  # the seed is a private copy already


def workspace_pod(settings: SandboxSettings, mounts: Mounts, image: str) -> Json:
    shared_memory = {"name": "memory", "mountPath": SHARED_MEMORY}
    # The kubelet would make the folders as root, and git trusts no checkout of another user. It
    # starts the next container only after this hook.
    make = f"cd {ROOT} && mkdir -p {' '.join(PATHS)} programs tmp && chmod 1777 tmp"
    helper = manifest.helper(settings) | {
        "volumeMounts": [{"name": "work", "mountPath": ROOT}, shared_memory],
        "lifecycle": {"postStart": {"exec": {"command": ["/bin/sh", "-c", make]}}},
    }
    seen = [(holder(mounts, slot), PATHS[slot], rw) for slot, _, rw in mounts.for_commands()]
    others = [("home", PASSWD_HOME, True), ("tmp", "/tmp", True)]
    others += [("programs", f"{ROOT}/programs", False)]
    parts = [
        {"name": "work", "subPath": name, "mountPath": path, "readOnly": not is_writable}
        for name, path, is_writable in (*seen, *others)
    ]
    command = manifest.command(settings, image) | {"volumeMounts": [*parts, shared_memory]}
    volumes = [
        {"name": "work", "emptyDir": {"sizeLimit": f"{settings.kubernetes.disk_mb}Mi"}},
        {
            "name": "memory",
            "emptyDir": {"medium": "Memory", "sizeLimit": f"{settings.memory_mb}Mi"},
        },
    ]
    return manifest.pod(settings, [helper, command], volumes)
