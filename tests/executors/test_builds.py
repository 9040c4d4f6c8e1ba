"""Finding a build that fits. Packages come from a loopback registry with stand-in binaries."""

import os
import shutil
import struct
from copy import replace
from importlib.util import find_spec
from platform import machine

import pytest

from machinist_agent_runner.executors.builds import find_build
from machinist_agent_runner.executors.claude import ClaudeCode
from machinist_agent_runner.executors.codex import Codex
from machinist_agent_runner.executors.elf import runs_on
from machinist_events.faults import FaultError
from machinist_sandbox.contract import Platform
from tests.gateway.harness import site
from tests.gateway.index import Index

HERE = Platform("linux", "x64" if machine() == "x86_64" else "arm64", "glibc")
ALPINE = Platform("linux", "arm64", "musl")
CLAUDE, CODEX = (
    replace(agent.product, wheel_binary=("not_installed", "")) for agent in (ClaudeCode, Codex)
)


def elf(loader, cpu=183):
    header = struct.pack("<6s12xH12xQ14xHH6x", b"\x7fELF\x02\x01", cpu, 64, 56, 1)
    return header + struct.pack("<I4xQ40x", 3 if loader else 1, 120) + loader


def script(path, line):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{line}\n")
    path.chmod(0o755)
    return path


async def wheel_build(agent, home):
    module = find_spec(agent.product.wheel_binary[0])
    if module is None:
        pytest.skip(f"{agent.product.title} is not installed")
    return await find_build(agent.product, HERE, home, {"PATH": os.devnull})


@pytest.mark.parametrize(
    ("content", "fits"),
    [
        (elf(b"/lib/ld-musl-aarch64.so.1"), True),
        (elf(b""), True),
        (elf(b"/lib/ld-linux-aarch64.so.1"), False),
        (elf(b"", cpu=62), False),
        (b"\xcf\xfa\xed\xfe", False),
    ],
    ids=["musl", "static", "glibc", "x64", "macOS"],
)
def test_a_binary_fits_only_its_own_processor_and_c_library(content, fits, tmp_path):
    (tmp_path / "program").write_bytes(content)
    assert runs_on(tmp_path / "program", ALPINE) is fits


@pytest.mark.parametrize("agent", [ClaudeCode, Codex])
async def test_a_link_or_an_npm_wrapper_leads_to_the_real_build(agent, tmp_path):
    real = await wheel_build(agent, tmp_path)
    binary = f"{real.program.path}{real.entry}"
    product = {ClaudeCode: CLAUDE, Codex: CODEX}[agent]
    link = tmp_path / product.command
    link.symlink_to(binary)
    assert await find_build(product, HERE, tmp_path, {"PATH": str(tmp_path)}) == real

    package = product.package(HERE, real.version)
    vendored = tmp_path / "node_modules" / package.name / package.binary
    vendored.parent.mkdir(parents=True)
    vendored.symlink_to(binary)
    link.unlink()
    link.symlink_to(script(tmp_path / "node_modules/wrapper/bin/run", f'exec {binary} "$@"'))
    assert await find_build(product, HERE, tmp_path, {"PATH": str(tmp_path)}) == real


async def test_codex_without_its_folder_is_not_taken_as_it_is(tmp_path):
    lone = tmp_path / "agents/openai-codex-1.2.3-linux-arm64" / CODEX.package(ALPINE, "").binary
    lone.parent.mkdir(parents=True)
    lone.write_bytes(elf(b""))
    script(tmp_path / "codex", "echo codex-cli 1.2.3")
    with pytest.raises(FaultError, match="holds no such build"):
        await find_build(CODEX, ALPINE, tmp_path, {"PATH": str(tmp_path)})


async def test_a_copy_of_another_version_is_not_passed_off_as_the_installed_one(tmp_path):
    await wheel_build(ClaudeCode, tmp_path)
    script(tmp_path / "claude", "echo '0.0.1 (Claude Code)'")
    with pytest.raises(FaultError, match=r"0\.0\.1 cannot run.*npm.*not on PATH"):
        await find_build(ClaudeCode.product, HERE, tmp_path, {"PATH": str(tmp_path)})


@pytest.mark.parametrize(
    ("product", "says", "package", "entry"),
    [
        (
            CLAUDE,
            "1.2.3 (Claude Code)",
            ("@anthropic-ai/claude-code-linux-arm64-musl", "1.2.3", {"claude": elf(b"")}),
            "",
        ),
        (
            CODEX,
            "codex-cli 1.2.3",
            (
                "@openai/codex",
                "1.2.3-linux-arm64",
                {
                    "vendor/aarch64-unknown-linux-musl/bin/codex": elf(b""),
                    "vendor/aarch64-unknown-linux-musl/codex-package.json": b"{}",
                },
            ),
            "/bin/codex",
        ),
    ],
    ids=["claude", "codex"],
)
async def test_the_same_version_is_fetched_once_for_another_platform(
    product, says, package, entry, tmp_path
):
    if not shutil.which("npm"):
        pytest.skip("npm is not installed")
    script(tmp_path / product.command, f"echo '{says}'")
    environ = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "HOME": str(tmp_path)}
    async with site(Index(package=package)) as registry:
        environ["npm_config_registry"] = f"{registry.url}/npm/"
        with pytest.raises(FaultError, match=r"could not fetch.*npm pack .*x64"):
            await find_build(product, replace(ALPINE, machine="x64"), tmp_path, environ)
        build = await find_build(product, ALPINE, tmp_path, environ)
        registry.requests.clear()
        assert await find_build(product, ALPINE, tmp_path, environ) == build
    assert (build.version, build.entry, registry.requests) == ("1.2.3", entry, [])
    assert os.access(f"{build.program.path}{entry}", os.X_OK)
    assert len(list((tmp_path / "agents").iterdir())) == 1


@pytest.mark.parametrize("line", [None, "echo something else"])
async def test_a_missing_or_foreign_program_is_refused_with_the_remedy(line, tmp_path):
    if line:
        script(tmp_path / "codex", line)
    with pytest.raises(FaultError, match="npm install -g @openai/codex"):
        await find_build(CODEX, HERE, tmp_path, {"PATH": str(tmp_path)})
