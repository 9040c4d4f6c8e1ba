import asyncio
import os

import psutil
import pytest

from machinist_sandbox.contract import Program
from tests.sandbox.harness import (
    ListeningGateway,
    checkout,
    environment,
    every_kind,
    kinds,
    output,
    run,
)
from tests.scene import wait_for

FETCH = "import sys, urllib.request as u; print(len(u.urlopen(sys.argv[1], timeout=20).read()))"


async def test_a_command_has_no_privilege_and_sees_none_of_our_files(workspace, tmp_path):
    status = await output(workspace, "cat /proc/self/status")
    fields = {
        name: value.split() for name, _, value in (x.partition(":") for x in status.split("\n"))
    }
    assert fields["Uid"] == fields["Gid"] == ["65534"] * 4
    assert {fields[name][0] for name in ("CapEff", "CapPrm", "CapBnd")} == {"0" * 16}
    assert fields["NoNewPrivs"] == ["1"]
    allowed = await output(
        workspace,
        f"""
        for try in 'ls {tmp_path}' 'cat /etc/shadow' 'touch /usr/new' 'touch /var/tmp/new' \
            'unshare --user true' 'touch /machinist/notes/new' 'touch /machinist/history/new' \
            'ls /machinist/seed-files' 'touch /tmp/new' 'touch ~/new' 'touch new'
        do if sh -c "$try" >/dev/null 2>&1; then echo "$try"; fi; done
        """,
    )
    assert allowed.splitlines() == ["touch /tmp/new", "touch ~/new", "touch new"]


@kinds("bubblewrap")
async def test_a_command_is_not_root_in_disguise(workspace, sandbox_home):
    await output(workspace, "touch made")
    (made,) = sandbox_home.rglob("made")
    assert made.stat().st_uid == (os.geteuid() or 65534)


@kinds("docker")
async def test_a_command_can_neither_end_nor_enter_its_helper(workspace):
    outcome = await run(workspace, "kill -INT 1; kill -KILL 1; ls /proc/1/root/machinist")
    assert b"Permission denied" in outcome.stderr
    assert await output(workspace, "echo alive") == "alive\n"


@every_kind
async def test_a_command_gets_its_own_variables_and_none_of_ours(
    make_sandbox, repository, monkeypatch
):
    monkeypatch.setenv("GITHUB_TOKEN", "our-credential")
    sandbox = await make_sandbox(gateway=ListeningGateway(b"certificates\n"))
    env = environment(env=frozendict(A="repository", B="repository"))
    async with checkout(sandbox, repository.source(), env) as workspace:
        script = (
            'echo $A $B $GATEWAY; cat "$SSL_CERT_FILE" "$PIP_CERT"; cat /proc/$PPID/environ; env'
        )
        seen = await output(workspace, script, env={"B": "command"})
    expected = f"repository command {workspace.gateway_url}\ncertificates\ncertificates\n"
    assert seen.startswith(expected)
    assert "our-credential" not in seen


async def test_the_gateway_is_the_only_way_out(make_sandbox, repository):
    async def reply(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 200 OK\r\ncontent-length: 5000000\r\n\r\n" + bytes(5_000_000))
        writer.close()

    async with (
        await asyncio.start_server(reply, "127.0.0.1") as named,
        await asyncio.start_server(reply, "127.0.0.1") as other,
    ):
        hosts = [f"127.0.0.1:{server.sockets[0].getsockname()[1]}" for server in (named, other)]
        sandbox = await make_sandbox(private_hosts=(hosts[0],))
        async with checkout(sandbox, repository.source()) as workspace:
            direct, allowed, refused = [
                await run(workspace, f"python3 -c '{FETCH}' http://{host}/", env=env)
                for host, env in [
                    (hosts[0], {"no_proxy": "*"}),
                    (hosts[0], {}),
                    (hosts[1], {}),
                ]
            ]
    assert b"Connection refused" in direct.stderr
    assert (allowed.stdout, allowed.traffic.hosts) == (b"5000000\n", {hosts[0]})
    assert refused.traffic.refused == {hosts[1]: "sandbox.private_hosts"}


async def test_readers_share_files_that_none_can_change(make_sandbox, gateway, repository):
    sandbox = await make_sandbox(gateway=gateway)
    source = repository.source(change={"new": "text\n"})
    env = environment("echo made > made; echo tool > ~/tool")
    script = """
        cat new made ~/tool; ls ~ /tmp | grep -c mine; touch ~/mine /tmp/mine
        touch new 2>/dev/null || echo refused; stat -c %d:%i new
        """

    async def review():
        async with checkout(sandbox, source, env, read_only=True) as workspace:
            with pytest.raises(ValueError, match="read-only"):
                await workspace.collect()
            return (await output(workspace, script)).split()

    first, second = await asyncio.gather(review(), review())
    assert first[:-1] == ["text", "made", "tool", "0", "refused"]
    assert first == second == await review()


@every_kind
async def test_a_workspace_has_history_and_leaves_no_mark_on_another(sandbox, repository):
    source = repository.source(change={"new": "text\n"})
    async with checkout(sandbox, source) as first:
        script = f"git log --format=%H; git diff --name-only {source.base}..HEAD; git status -s"
        assert (await output(first, script)).split() == [source.head, source.base, "new"]
        await output(first, "echo more | tee -a readme ~/note; git commit -qam Edit")
        async with checkout(sandbox, source) as second:
            seen = await output(second, "cat readme; ls ~; git rev-parse HEAD")
    assert seen.split() == ["hello", source.head]


@every_kind
async def test_programs_are_brought_in_even_if_only_we_may_read_them(workspace, tmp_path):
    (tmp_path / "kit/bin").mkdir(mode=0o700, parents=True)
    tool = tmp_path / "kit/bin/tool"
    tool.write_text('#!/bin/sh\necho "tool $1"\n')
    tool.chmod(0o700)
    (tmp_path / "kit/link").symlink_to("bin/tool")
    file, folder = Program("file", tool), Program("folder", tmp_path / "kit")
    script = f"{workspace.locate(file)} one; {workspace.locate(folder)}/link two"
    assert await output(workspace, script, programs=[file, folder]) == "tool one\ntool two\n"


@kinds("bubblewrap")
async def test_variables_stay_text_and_reach_no_command_line(sandbox, repository):
    value = f"{os.urandom(8).hex()} '\"\\ $(touch ran) `touch ran`\n; touch ran\té"
    odd = dict.fromkeys(["a.b", "; touch ran; x", "-i", "UID"], "1")
    env = environment(env=frozendict(odd, VALUE=value))
    async with checkout(sandbox, repository.source(), env) as workspace:
        assert await output(workspace, 'printf %s "$VALUE"; ls ran 2>/dev/null || :') == value
        assert value[:16] not in await output(workspace, "cat /proc/*/cmdline")


@kinds("bubblewrap")
async def test_a_command_inherits_no_descriptor_but_its_streams(workspace):
    assert (await output(workspace, "ls /proc/$$/fd")).split() == ["0", "1", "2"]


@kinds("bubblewrap")
async def test_a_command_cannot_end_the_collecting_that_waits_beside_it(workspace):
    async with workspace.collecting() as collect:
        await run(workspace, "echo work > new; kill -KILL -1")
        assert (await collect()).startswith(b"# v2 git bundle")


@kinds("bubblewrap")
async def test_a_porter_that_was_killed_is_replaced(workspace):
    [porter] = [each for each in psutil.Process().children() if "porter" in str(each.cmdline())]
    porter.kill()
    await asyncio.to_thread(wait_for, lambda: porter.status() == psutil.STATUS_ZOMBIE)
    assert await output(workspace, "echo alive") == "alive\n"
