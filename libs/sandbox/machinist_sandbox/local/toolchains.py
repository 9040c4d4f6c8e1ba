"""Which parts of this machine a bubblewrap sandbox sees: the programs on PATH and their libraries.

Folders are chosen by name and never by exclusion, so a credential that lies beside a toolchain
(`~/.cargo/credentials.toml`, a project's `.env`) stays out of sight.
"""

import hashlib
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

SYSTEM = tuple(Path("/", name) for name in ("usr", "bin", "sbin", "lib", "lib32", "lib64"))
_BIN_NAMES = ("bin", "sbin", "shims")
_PREFIX_PARTS = (
    *("bin", "sbin", "lib", "lib64", "libexec", "include", "share", "ssl", "pyvenv.cfg"),
    *("boot", "conf/logging", "conf/security", "jmods", "release"),  # Java and Maven
)
_GO_PARTS = ("go.env", "pkg", "src", "VERSION")
_VERSION_MANAGER_PARTS = (
    *("bin", "libexec", "plugins", "shims", "installs", "versions", "version"),
    *("pyenv.d", "rbenv.d", "nodenv.d"),
)
_RUSTUP_PARTS = ("downloads", "settings.toml", "tmp", "toolchains", "update-hashes")
_IN_ANY_SANDBOX = tuple(f"{root}/" for root in (*SYSTEM, "/etc"))
_LINKS_MAX = 16


@dataclass(frozen=True)
class Toolchains:
    visible: tuple[Path, ...]  # outside `SYSTEM`, and none inside another
    env: Mapping[str, str]
    fingerprint: str


def survey(environ: Mapping[str, str], machinist_home: Path) -> Toolchains:
    home = Path(environ.get("HOME") or Path.home())
    private = (home.resolve(), (home / ".local").resolve(), machinist_home.resolve())
    entries = environ.get("PATH", os.defpath).split(os.pathsep)
    listed = dict.fromkeys(Path(os.path.normpath(entry)) for entry in entries)
    folders = [folder for folder in listed if folder.is_absolute() and folder.is_dir()]
    programs = [program for folder in folders for program in _programs(folder)]
    wanted = {folder for folder in folders if folder.name in _BIN_NAMES}
    for program in (*programs, python()):
        wanted.update(
            hop.parent if hop.parent.name in _BIN_NAMES else hop for hop in _hops(program)
        )
    parts = {part for path in wanted for part in _with_libraries(path, private)}
    env = {"PATH": os.pathsep.join(map(str, folders))}
    env |= {name: environ[name] for name in ("PYENV_VERSION", "JAVA_HOME") if name in environ}
    rustup = Path(environ.get("RUSTUP_HOME") or home / ".rustup")
    if any(program.name == "rustup" for program in programs):
        env["RUSTUP_HOME"] = str(rustup)
        parts |= {rustup / part for part in _RUSTUP_PARTS}
    # Each at its real path too, because that is where a link leads.
    parts |= {part.resolve() for part in parts}
    safe = {part for part in parts if part.exists() and not _holds(part, private)}
    covered = safe.union(SYSTEM)
    visible = sorted(part for part in safe - set(SYSTEM) if covered.isdisjoint(part.parents))
    choices = [part for part in visible if part.name in ("version", "settings.toml")]
    return Toolchains(tuple(visible), env, _fingerprint(env, [*programs, *choices]))


def python() -> Path:
    """The interpreter that runs us, outside any virtual environment."""
    return Path(sys.executable).resolve()


def _programs(folder: Path) -> list[Path]:
    with suppress(OSError):
        found = (p for p in folder.iterdir() if p.info.is_file() and os.access(p, os.X_OK))
        return sorted(found, key=str)
    return []


def _hops(program: Path) -> Iterator[Path]:
    """Every name on the way to a program, other than those that any sandbox has."""
    for _ in range(_LINKS_MAX):
        if not str(program).startswith(_IN_ANY_SANDBOX):
            yield program
        if not program.is_symlink():
            return
        program = Path(os.path.normpath(program.parent.resolve() / program.readlink()))


def _with_libraries(path: Path, private: tuple[Path, ...]) -> Iterator[Path]:
    yield path
    prefix = path.parent
    if path.name not in _BIN_NAMES or _holds(prefix, private):
        return
    if path.name == "shims":
        yield from (prefix / part for part in _VERSION_MANAGER_PARTS)
        for linked in filter(Path.is_symlink, prefix.glob("versions/*")):
            yield from _with_libraries(linked.resolve() / "bin", private)
        return
    yield from (prefix / part for part in _PREFIX_PARTS)
    if (prefix / "go.env").exists():
        yield from (prefix / part for part in _GO_PARTS)


def _holds(path: Path, private: tuple[Path, ...]) -> bool:
    real = path.resolve()
    return any(folder.is_relative_to(real) for folder in private)


def _fingerprint(env: Mapping[str, str], files: list[Path]) -> str:
    digest = hashlib.sha256(repr(env).encode())
    for file in files:
        with suppress(OSError):
            status = file.stat()
            digest.update(repr((str(file), status.st_size, status.st_mtime_ns)).encode())
    return digest.hexdigest()
