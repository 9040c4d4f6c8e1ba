"""The bubblewrap command line: nothing of this machine is there unless it is named here."""

import os
import resource
import shlex
import shutil
import stat
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from io import FileIO
from pathlib import Path

from machinist_events.faults import FaultError
from machinist_sandbox.backend import CODE, NOBODY, PATHS
from machinist_sandbox.inside import chores  # which writes its bytecode, as no sandbox can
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
_START = "/machinist/start"
STARTED = b"."  # the first byte of output, once the sandbox stands
_USER = ("--unshare-user", "--disable-userns", "--uid", str(NOBODY), "--gid", str(NOBODY))


@dataclass(frozen=True)
class Bind:
    source: Path
    target: str
    is_writable: bool = False


@dataclass(frozen=True)
class Cell:
    """What one sandbox has, beside what all have."""

    binds: Sequence[Bind]
    env: Mapping[str, str]
    memory_bytes: int
    processes: int


class Confinement:
    def __init__(self, folder: Path, home: Path, toolchains: Sequence[Path]) -> None:
        self._bwrap = _find("bwrap", "bubblewrap")
        self._prlimit = shutil.which("prlimit", path=os.defpath) or _find("prlimit", "util-linux")
        self._setpriv = _find("setpriv", "util-linux") if os.geteuid() == 0 else None
        etc = [path for pattern in _ETC for path in Path("/etc").glob(pattern) if path.exists()]
        # A small file is copied in, which is quicker than a mount.
        self._copied = {str(p): p for p in etc if p.is_file() and p.stat().st_mode & stat.S_IROTH}
        self._copied |= {f"/etc/{n}": _publish(folder / n, text) for n, text in _GENERATED.items()}
        system = [path for path in SYSTEM if path.is_dir(follow_symlinks=False)]
        shown = [*system, *filter(Path.is_dir, etc), *toolchains]
        binds = [Bind(path, str(path)) for path in shown]
        code = Path(chores.__file__).parent
        binds.append(Bind(code, f"{CODE}/machinist_sandbox/inside"))
        self._standing = [*_parents([*self._copied]), *_bound(binds)]
        for link in filter(Path.is_symlink, SYSTEM):
            self._standing[:0] = ["--symlink", str(link.readlink()), str(link)]
        self._hidden = [
            path
            for path in (*_HIDDEN, home)
            if path.is_dir() and any(path.is_relative_to(outer) for outer in shown)
        ]

    @contextmanager
    def prefix(
        self, cell: Cell, info_fd: int, script_fd: int
    ) -> Iterator[tuple[list[str], list[int]]]:
        """What goes before a command line, and the descriptors that it needs."""
        with ExitStack() as opened:
            fds = {}
            for target, source in self._copied.items():
                with suppress(FileNotFoundError):
                    fds[target] = opened.enter_context(FileIO(source)).fileno()
            fds[_START] = script_fd
            # The limit on processes must be set inside, or it would count the user's others too.
            limits = [self._prlimit, "--core=0"]
            limits += [f"--nproc={_at_most(resource.RLIMIT_NPROC, cell.processes)}"]
            limits += [f"--data={_at_most(resource.RLIMIT_DATA, cell.memory_bytes)}"]
            argv = [*self._walls(cell, fds, info_fd), *limits, "/bin/sh", _START]
            yield argv, [*fds.values(), info_fd]

    def _walls(self, cell: Cell, files: Mapping[str, int], info_fd: int) -> list[str]:
        argv = [self._bwrap, "--info-fd", str(info_fd), "--die-with-parent", "--new-session"]
        argv += ["--unshare-pid", "--unshare-net", "--unshare-ipc", "--unshare-cgroup-try"]
        argv += ["--unshare-uts", "--hostname", "sandbox", "--proc", "/proc", "--dev", "/dev"]
        for path in ("/tmp", "/dev/shm"):
            argv += ["--perms", "1777", "--size", str(cell.memory_bytes), "--tmpfs", path]
        argv += [*self._standing, *_bound(cell.binds)]
        for path, fd in files.items():
            argv += ["--perms", "0644", "--file", str(fd), path]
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


def start_script(env: Mapping[str, str]) -> bytes:
    """It sets the environment: after every privilege is gone, and on no command line or disk."""
    pairs = {name: shlex.quote(f"{name}={value}") for name, value in env.items()}
    lines = [f"command export {pair} 2>/dev/null" for pair in pairs.values()]
    unexportable = [pair for name, pair in pairs.items() if not name.isidentifier()]
    wrapper = " ".join(["/usr/bin/env --", *unexportable]) if unexportable else ""
    lines += ["umask 022", f"printf {STARTED.decode()}", f'exec {wrapper} "$@"']
    return os.fsencode("\n".join(lines))


def _bound(binds: Sequence[Bind]) -> list[str]:
    argv = _parents([bind.target for bind in binds])
    for bind in binds:
        argv += ["--bind" if bind.is_writable else "--ro-bind", str(bind.source), bind.target]
    return argv


def _parents(paths: Sequence[str]) -> list[str]:
    """Those that bubblewrap makes by itself would be closed to an unprivileged user."""
    parents = sorted({str(parent) for path in paths for parent in Path(path).parents})
    return [word for parent in parents for word in ("--dir", parent)]


def _at_most(limit: int, value: int) -> int:
    _, ceiling = resource.getrlimit(limit)
    return value if ceiling == resource.RLIM_INFINITY else min(value, ceiling)


def _find(program: str, package: str) -> str:
    if found := shutil.which(program):
        return found
    raise FaultError(f"{program} is not on PATH.", f"Install the package {package}.")


def _publish(path: Path, text: str) -> Path:
    """Write a file that other processes may be reading, or writing with the same text."""
    with open(os.open(path, os.O_WRONLY | os.O_CREAT), "w") as file:  # noqa: PTH123
        file.write(text)
    return path
