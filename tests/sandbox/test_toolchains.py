import asyncio
import os
import subprocess

import pytest

from tests.sandbox.harness import checkout, environment, kinds, output

pytestmark = kinds("bubblewrap")
SECRETS = (".cargo/credentials.toml", ".local/share/token", "project/.env", "tools/.env", ".netrc")


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755 if text.startswith("#!") else 0o644)


@pytest.fixture
def home(tmp_path, monkeypatch):
    home = tmp_path / "user"
    write(tmp_path / "opt/lang/lib/words", "from the library\n")
    write(tmp_path / "opt/lang/bin/lang", f"#!/bin/sh\ncat {tmp_path}/opt/lang/lib/words\n")
    write(home / ".langenv/shims/lang", f"#!/bin/sh\nexec {home}/.langenv/versions/1/bin/lang\n")
    (home / ".langenv/versions").mkdir()
    (home / ".langenv/versions/1").symlink_to(tmp_path / "opt/lang")
    write(home / ".local/share/kit/bin/real", "#!/bin/sh\necho linked\n")
    folders = [".cargo/bin", ".local/bin", "project/bin", "tools", "."]
    for index, folder in enumerate(folders):
        write(home / folder / f"tool{index}", f"#!/bin/sh\necho {index}\n")
    (home / ".local/bin/linked").symlink_to("../share/kit/bin/real")
    for secret in SECRETS:
        write(home / secret, "secret")
    monkeypatch.setenv("HOME", str(home))
    path = [str(home / folder) for folder in (".langenv/shims", *folders)]
    monkeypatch.setenv("PATH", os.pathsep.join([*path, "/usr/local/bin", "/usr/bin", "/bin"]))
    return home


async def test_programs_on_path_work_and_the_secrets_beside_them_are_hidden(home, workspace):
    seen = await output(workspace, "lang; linked; for n in 0 1 2 3 4; do tool$n; done")
    assert seen.splitlines() == ["from the library", "linked", *"01234"]
    assert await output(workspace, f"grep -rl secret {home}; ls /usr/local/etc; true") == ""


async def test_python_is_the_one_that_we_would_get(workspace, tmp_path):
    script = "python3 -V; python3 -c 'import ssl, sqlite3'; git --version"
    ours = await asyncio.to_thread(subprocess.getoutput, f"cd {tmp_path}; {script}")
    assert await output(workspace, f"set -e; {script}") == f"{ours}\n"


async def test_a_changed_toolchain_runs_setup_again(home, make_sandbox, gateway, repository):
    for version in ("1", "1", "22"):
        if version == "22":
            write(home / "tools/tool3", f"#!/bin/sh\necho {version}\n")
        sandbox = await make_sandbox(gateway=gateway)
        async with checkout(sandbox, repository.source(), environment("tool3")) as workspace:
            pass
    assert (gateway.base_setups, workspace.setup[0].outcome.stdout) == (2, b"22\n")
