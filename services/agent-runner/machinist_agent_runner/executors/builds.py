"""Finds a build of an agent program that runs in the sandbox, at the version that is installed."""

import asyncio
import re
import shutil
import subprocess
import tarfile
import tempfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from machinist_agent_runner.executors.elf import runs_on
from machinist_events.faults import FaultError
from machinist_sandbox.contract import Platform, Program

_VERSION_TIMEOUT_S = 30
_FETCH_TIMEOUT_S = 900


@dataclass(frozen=True)
class Package:
    """A maker's npm package that holds the build for one platform."""

    name: str  # as it is installed beside the wrapper
    spec: str  # as it is fetched
    binary: str


@dataclass(frozen=True, kw_only=True)
class Product:
    title: str
    command: str
    version_pattern: str  # matches the output of `--version`, with `VERSION` for the number
    wrapper: str  # the npm package that people install
    package: Callable[[Platform, str], Package]
    wheel_binary: tuple[str, str]  # the maker's Python package, and the path within it
    manifest: str | None = None  # marks the folder, two above the binary, that it cannot do without


@dataclass(frozen=True)
class Build:
    program: Program
    entry: str  # what follows the program's path in a command
    version: str


async def find_build(
    product: Product, platform: Platform | None, home: Path, environ: Mapping[str, str]
) -> Build:
    """With no platform, the program runs on this machine as it is."""
    return await asyncio.to_thread(_find_build, product, platform, home, environ)


def _find_build(
    product: Product, platform: Platform | None, home: Path, environ: Mapping[str, str]
) -> Build:
    install = f"Install it with `npm install -g {product.wrapper}`, or choose another executor."
    beside_us = _beside_us(product)
    found = shutil.which(product.command, path=environ.get("PATH")) or beside_us
    if found is None:
        raise FaultError(f"{product.title} (`{product.command}`) is not on PATH.", install)
    installed = Path(found).absolute()
    version = _version(product, installed, environ)
    if version is None:
        raise FaultError(f"`{installed} --version` does not answer as {product.title}.", install)
    if platform is None:
        return Build(Program(product.command, installed), "", version)
    package = product.package(platform, version)
    for binary in _copies(installed.resolve(), package, beside_us):
        build = _fit(product, binary, platform, version)
        # A version manager's shim is a native program too, but is nothing by its real name.
        if build and (binary == installed or _version(product, binary, environ) == version):
            return build
    folder = home / "agents" / re.sub(r"[^\w.-]+", "-", package.spec).strip("-")
    problem = None if folder.is_dir() else _fetch(package, folder, environ)
    if build := _fit(product, folder / package.binary, platform, version):
        return build
    raise FaultError(
        f"The installed {product.title} {version} cannot run in the sandbox "
        f"({platform.machine}, {platform.libc}), and {problem or f'{folder} holds no such build'}.",
        f"Make sure that `npm pack {package.spec}` works, or choose another image.",
    )


def _beside_us(product: Product) -> Path | None:
    module, binary = product.wheel_binary
    spec = find_spec(module)
    path = Path(spec.origin).parent / binary if spec and spec.origin else None
    return path if path and path.is_file() else None


def _copies(installed: Path, package: Package, beside_us: Path | None) -> Iterator[Path]:
    yield installed
    for folder in installed.parents:
        yield folder / "node_modules" / package.name / package.binary
    if beside_us:
        yield beside_us


def _fit(product: Product, binary: Path, platform: Platform, version: str) -> Build | None:
    if not (binary.is_file() and runs_on(binary, platform)):
        return None
    binary = binary.resolve()
    if product.manifest is None:
        return Build(Program(product.command, binary), "", version)
    folder = binary.parent.parent
    if not (folder / product.manifest).is_file():
        return None
    return Build(Program(product.command, folder), f"/{binary.relative_to(folder)}", version)


def _version(product: Product, binary: Path, environ: Mapping[str, str]) -> str | None:
    try:
        output = _run([str(binary), "--version"], Path("/"), environ, _VERSION_TIMEOUT_S).stdout
    except OSError, subprocess.SubprocessError:
        return None
    found = re.search(product.version_pattern.replace("VERSION", r"(\d+\.\d+\.[\w.-]+)"), output)
    return found[1] if found else None


def _fetch(package: Package, folder: Path, environ: Mapping[str, str]) -> str | None:
    """Unpack the package as `folder`, which appears whole or not at all. Says what went wrong."""
    npm = shutil.which("npm", path=environ.get("PATH"))
    if npm is None:
        return "npm, which fetches the Linux build, is not on PATH"
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".fetch-") as name:
            scratch = Path(name)
            argv = [npm, "pack", "--ignore-scripts", "--loglevel=error", package.spec]
            result = _run(argv, scratch, environ, _FETCH_TIMEOUT_S)
            archive = next(scratch.glob("*.tgz"), None)
            if result.returncode or archive is None:
                return f"npm could not fetch one that can: {' '.join(result.stderr.split())[:200]}"
            with tarfile.open(archive) as tar:
                tar.extractall(scratch, filter="data")
            (scratch / "package").rename(folder)
    except (OSError, subprocess.SubprocessError, tarfile.TarError) as error:
        return f"fetching one that can failed: {error}"
    return None


def _run(
    argv: list[str], cwd: Path, environ: Mapping[str, str], timeout_s: float
) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        argv,
        cwd=cwd,
        env=environ,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        errors="replace",
        timeout=timeout_s,
        check=False,
    )
