import asyncio
import os
import shutil
import subprocess
from dataclasses import replace
from types import SimpleNamespace

from machinist_sandbox.inside.copying import copy_tree
from machinist_sandbox.inside.exchange import erase
from machinist_sandbox.lull import Lull
from tests.sandbox.harness import checkout, environment, every_kind, one_kind, output

LISTING = "find . -mindepth 1 -name .git -prune -o -printf '%p %y %m %T@ %l\\n' | sort"


def followed(sandbox, source):
    return sandbox.workspace(source, environment(), setup="base", read_only=False, is_followed=True)


def spares(home):
    return {each.stat().st_ino for each in home.glob("sandboxes/*/lots/*-spare")}


def test_a_tree_that_is_copied_in_parts_arrives_whole(tmp_path):
    source, target = tmp_path / "source", tmp_path / "target"
    for number in range(40):
        folder = source / f"src/-{number % 3}/a b\n/{number}/deep/er"
        folder.mkdir(parents=True)
        for each in (folder, *folder.parents[:6]):
            (each / f"file-{number}").write_text(str(each))
    (source / "empty").mkdir(mode=0o700)
    (source / "link").symlink_to("src")
    (source / "src/dangling").symlink_to("nowhere")
    (source / "src/-1").chmod(0o555)
    copy_tree(source, target)
    listings = [subprocess.check_output(LISTING, shell=True, cwd=top) for top in (source, target)]
    assert listings[0] == listings[1]
    subprocess.run(["diff", "-r", "--no-dereference", source, target], check=True)
    erase(source, target)
    assert not any(tmp_path.iterdir())


@one_kind
async def test_a_view_borrows_the_caches_files_and_changes_none_of_them(sandbox, repository):
    names = ("same", "edited", "deleted", "tool", "to-folder", "to-link/a", "attributes/a.bat")
    change = {
        **dict.fromkeys(["deleted", "to-folder", "to-link/a"]),
        **dict.fromkeys(["edited", "to-folder/a", "made"], "head\n"),
        "tool": ("100755", "base\n"),
        "to-link": ("120000", "/machinist/seed-files"),
    }
    source = repository.source(dict.fromkeys(names, "base\n"), change)
    at_base = replace(source, head=source.base)
    crlf = repository.commit({".gitattributes": "*.bat eol=crlf\n"}, source.base)
    env = environment("echo setup > made")

    async def seen(source, script, read_only=True):
        async with checkout(sandbox, source, env, read_only=read_only) as workspace:
            return await output(workspace, script)

    everything = f"{LISTING}; grep -r . --exclude-dir=.git; cat .git/refs/heads/work; git status -s"
    before, inode = await seen(at_base, everything), await seen(at_base, "stat -c %i same")
    assert await seen(source, "cat edited made; stat -c %i same") == f"head\nhead\n{inode}"
    assert await seen(source, "echo x >> same; stat -c %i same", read_only=False) != inode
    with_crlf = replace(source, head=crlf)
    assert await seen(with_crlf, "cat attributes/a.bat") == "base\r\n"
    assert await seen(at_base, everything) == before


@one_kind
async def test_a_setup_that_runs_again_for_readers_writes_to_files_of_their_own(
    sandbox, repository
):
    source = repository.source(change={"readme": "head\n"})
    env = environment("cat readme | tee -a made >> ~/made")
    for setup, expected in [("head", "hello\nhead\n"), ("base", "hello\n")]:
        async with checkout(sandbox, source, env, setup=setup, read_only=True) as workspace:
            assert await output(workspace, "cat made ~/made") == expected * 2


@every_kind
async def test_a_reader_of_files_alone_gets_no_home_and_runs_no_setup(
    make_sandbox, gateway, repository
):
    sandbox = await make_sandbox(gateway=gateway)
    source, env = repository.source(change={"new": "head\n"}), environment("touch ~/tool")
    for setup, expected in [("base", "head\ntool\n"), ("files", "head\n")]:
        async with checkout(sandbox, source, env, setup=setup, read_only=True) as workspace:
            assert await output(workspace, "cat new; ls ~") == expected
    assert gateway.base_setups == 1


@one_kind
async def test_a_copy_that_was_made_ahead_goes_to_one_step_and_has_none_of_anothers_work(
    sandbox, sandbox_home, repository
):
    source, env = repository.source(), environment("echo setup | tee made > ~/made")
    everything = f"{LISTING}; cat made ~/made readme; git status -s"
    scribble = "echo agent | tee -a made ~/made readme new .git/config"

    async def step(is_followed):
        opening = sandbox.workspace(
            source, env, setup="base", read_only=False, is_followed=is_followed
        )
        async with opening as workspace:
            inodes = set(map(int, (await output(workspace, "stat -c %i . ~")).split()))
            return inodes, await output(workspace, f"{everything}; {scribble}")

    _, fresh = await step(is_followed=True)
    ahead = spares(sandbox_home)
    assert len(ahead) == 2
    (one, seen), (other, seen_too) = await asyncio.gather(step(False), step(False))
    assert ahead <= one | other
    assert one.isdisjoint(other)
    assert seen == seen_too == fresh
    assert spares(sandbox_home) == set()


async def test_removal_waits_until_nothing_has_been_hurried_for_a_while():
    lull = Lull(quiet_s=0)
    with lull.hurry():
        waiting = asyncio.create_task(lull.wait())
        assert not (await asyncio.wait([waiting], timeout=0.2))[0]
        with lull.waived():
            await waiting
        waiting = asyncio.create_task(lull.wait())
    await waiting


async def test_removal_goes_ahead_on_a_server_that_never_has_a_lull():
    lull = Lull(patience_s=0.1)
    with lull.hurry():
        assert (await asyncio.wait([asyncio.create_task(lull.wait())], timeout=30))[0]


@one_kind
async def test_copying_runs_no_program_of_the_repositorys_whatever_is_on_our_path(
    make_sandbox, repository, tmp_path, monkeypatch
):
    monkeypatch.setenv("PATH", f"./bin::bin:{os.environ['PATH']}")
    trap = ("100755", f"#!/bin/sh\n/bin/touch {tmp_path}/ran\n")
    names = ("cp", "du", "setpriv", "xargs")
    source = repository.source({f"{top}{name}": trap for top in ("", "bin/") for name in names})
    async with followed(await make_sandbox(), source) as workspace:
        assert (await output(workspace, "ls bin")).split() == [*names]
    assert not (tmp_path / "ran").exists()


@one_kind
async def test_steps_side_by_side_leave_one_spare_and_no_draft(sandbox, sandbox_home, repository):
    source = repository.source()

    async def step():
        async with followed(sandbox, source):
            await together.wait()

    together = asyncio.Barrier(4)
    await asyncio.gather(*(step() for _ in range(together.parties)))
    assert len(spares(sandbox_home)) <= 1


@one_kind
async def test_no_spare_is_made_on_a_disk_that_has_little_room(
    sandbox, sandbox_home, repository, monkeypatch
):
    source = repository.source({"large": "x" * 1_000_000})
    for free_bytes, count in [(5_000_000, 0), (50_000_000, 1)]:
        monkeypatch.setattr(shutil, "disk_usage", lambda _, n=free_bytes: SimpleNamespace(free=n))
        async with followed(sandbox, source):
            pass
        assert len(spares(sandbox_home)) == count
