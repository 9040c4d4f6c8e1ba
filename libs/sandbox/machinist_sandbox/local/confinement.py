"""The bubblewrap command line: nothing of this machine is there unless it is named here."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import machinist_sandbox.inside
from machinist_events.faults import FaultError
from machinist_sandbox.backend import CODE, NOBODY, PATHS
from machinist_sandbox.local.toolchains import SYSTEM

_ETC = (
    *("alternatives", "ld.so.*", "localtime", "os-release", "protocols", "services", "mime.types"),
    *("ca-certificates", "ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "crypto-policies"),
    *("pki/ca-trust", "pki/tls/certs", "pki/tls/cert.pem", "fonts"),
    *("java*", "maven/m2.conf", "maven/logging"),
)
# Global npm and pip settings live here, and may hold a registry's token.
_HIDDEN = (Path("/usr/etc"), Path("/usr/local/etc"))
_GENERATED = {
    "passwd": f"nobody:x:{NOBODY}:{NOBODY}::{PATHS['home']}:/bin/sh\n",
    "group": f"nogroup:x:{NOBODY}:\n",
    "hosts": "127.0.0.1 localhost sandbox\n::1 localhost\n",
}
_USER = ("--unshare-user", "--disable-userns", "--uid", str(NOBODY), "--gid", str(NOBODY))


@dataclass(frozen=True)
class Bind:
    source: Path
    target: str
    is_writable: bool = False


class Confinement:
    def __init__(self, folder: Path, home: Path, toolchains: Sequence[Path]) -> None:
        self._bwrap = _find("bwrap", "bubblewrap")
        self._setpriv = _find("setpriv", "util-linux") if os.geteuid() == 0 else None
        etc = [path for pattern in _ETC for path in Path("/etc").glob(pattern) if path.exists()]
        system = [path for path in SYSTEM if path.is_dir(follow_symlinks=False)]
        shown = [*system, *etc, *toolchains]
        binds = [Bind(path, str(path)) for path in shown]
        code = Path(machinist_sandbox.inside.__file__).parent
        binds.append(Bind(code, f"{CODE}/machinist_sandbox/inside"))
        for name, text in _GENERATED.items():
            binds.append(Bind(_publish(folder / name, text), f"/etc/{name}"))
        self._standing = _bound(binds)
        self._hidden = [
            path
            for path in (*_HIDDEN, home)
            if path.is_dir() and any(path.is_relative_to(outer) for outer in shown)
        ]

    def argv(self, binds: Sequence[Bind], *, info_fd: int, tmp_bytes: int) -> list[str]:
        argv = [self._bwrap, "--info-fd", str(info_fd), "--die-with-parent", "--new-session"]
        argv += ["--unshare-pid", "--unshare-net", "--unshare-ipc", "--unshare-cgroup-try"]
        argv += ["--unshare-uts", "--hostname", "sandbox", "--proc", "/proc", "--dev", "/dev"]
        for path in ("/tmp", "/dev/shm"):
            argv += ["--perms", "1777", "--size", str(tmp_bytes), "--tmpfs", path]
        for link in filter(Path.is_symlink, SYSTEM):
            argv += ["--symlink", str(link.readlink()), str(link)]
        argv += [*self._standing, *_bound(binds)]
        for hidden in map(str, self._hidden):
            argv += ["--tmpfs", hidden, "--remount-ro", hidden]
        argv += ["--remount-ro", "/dev", "--remount-ro", "/", "--chdir", PATHS["files"]]
        if self._setpriv is None:
            return [*argv, *_USER]
        # A user namespace made by root would only rename root: its files would stay readable and
        # the process limit would not count. So become another user first, and make it then.
        argv += ["--cap-drop", "ALL"]
        for capability in ("CAP_SETUID", "CAP_SETGID", "CAP_SETPCAP"):
            argv += ["--cap-add", capability]
        argv += [self._setpriv, f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
        argv += ["--inh-caps=-all", "--bounding-set=-all"]
        return [*argv, self._bwrap, *_USER, "--dev-bind", "/", "/"]


def _bound(binds: Sequence[Bind]) -> list[str]:
    argv = []
    # Parents that bubblewrap makes by itself would be closed to an unprivileged user.
    for parent in sorted({parent for bind in binds for parent in Path(bind.target).parents}):
        argv += ["--dir", str(parent)]
    for bind in binds:
        argv += ["--bind" if bind.is_writable else "--ro-bind", str(bind.source), bind.target]
    return argv


def _find(program: str, package: str) -> str:
    if found := shutil.which(program):
        return found
    raise FaultError(f"{program} is not on PATH.", f"Install the package {package}.")


def _publish(path: Path, text: str) -> Path:
    """Write a file that other processes may be reading, or writing with the same text."""
    with open(os.open(path, os.O_WRONLY | os.O_CREAT), "w") as file:  # noqa: PTH123
        file.write(text)
    path.chmod(0o644)
    return path
