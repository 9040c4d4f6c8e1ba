"""An auditor's day with the real command, on one real run."""

import asyncio
import hashlib
import json
import re
import subprocess
from pathlib import Path

from machinist_cli.home import Home
from machinist_cli.wiring import orchestrator
from machinist_config import settings
from machinist_events.schema import Cancelled
from machinist_events.seal import SealKey
from tests.audit.logs import stored
from tests.core.table import KEY, Table
from tests.scene import finding

PAGE = Path(__file__).parents[2] / "docs/audit.md"


def independently(export, keys):
    script = re.search(r"```sh\n(# usage: sh check.sh.*?)```", PAGE.read_text(), re.DOTALL)[1]
    return subprocess.run(["sh", "-c", script, "sh", export, keys], capture_output=True, text=True)


def test_the_script_knows_rotated_keys_and_a_true_seal_on_a_forged_chain(tmp_path):
    def check(log, *keys):
        pems = (f"-----BEGIN PUBLIC KEY-----\n{k.public}\n-----END PUBLIC KEY-----\n" for k in keys)
        (tmp_path / "keys").write_text("".join(pems), newline="\r\n")
        (tmp_path / "log").write_bytes(log)
        done = independently(tmp_path / "log", tmp_path / "keys")
        return done.returncode, done.stdout.splitlines()[-1]

    table = Table()
    table.now_ms = 1_800_000_000_000
    table.assign()
    table.tell(Cancelled(actor="maintainer"))
    log, retired = stored(table), SealKey.generate()
    first, *_, seal = log.splitlines()
    assert check(log, retired, KEY)[0] == 0
    assert check(log, retired) == (1, "sealed by a key that was not given")
    assert check(first, KEY) == (1, "the last line is no seal")
    forged = first.replace(b"maintainer", b"somebody") + b"\n" + seal  # with no newline at its end
    assert check(forged, KEY) == (1, "line 2 does not follow the line before")


def test_a_run_is_exported_verified_backed_up_and_restored(scene):
    scene.agents(tests=[finding("No test"), finding("A nit", "minor")])
    scene.run().exits(0)
    scene.pull.merge(by="maintainer")
    scene.run().exits(2)
    folder, url = scene.folder, scene.issue.url
    log = scene.start("export", url, "--blobs", folder / "blobs").exits(0).stdout
    (export := folder / "export.jsonl").write_text(log)
    blobs = {
        hashlib.sha256(f.read_bytes()).hexdigest(): f.name for f in (folder / "blobs").iterdir()
    }
    named = re.findall(r'"(prompt|transcript|output|bundle)":"(\w{64})"', log)
    assert set(blobs) == set(blobs.values()) == {digest for _, digest in named}
    assert len({kind for kind, _ in named}) == 4
    status, key = scene.status(), scene.home / "seal.pub"
    head, signer = re.search(
        r"head (\w{64}), sealed by the key (\S+)</sub>", scene.comment.body
    ).groups()
    scene.start("backup", backup := folder / "backup.tar.zst").exits(0)

    def move_to(name):
        scene.home = folder / name
        scene.env["MACHINIST_HOME"] = str(scene.home)

    move_to("nowhere")
    told = scene.start("replay", export, "--verify", "--key", key, "--head", head.upper()).exits(0)
    for fact in (
        signer,
        "Strike 1 of 3",
        "merged by maintainer",
        "by scripted",
        "Say hello to all",
    ):
        assert fact in told.stdout
    assert json.loads(scene.start("replay", export, "--json").exits(0).stdout) == status
    early = json.loads(scene.start("replay", export, "--json", "--at", "5").exits(0).stdout)
    assert (early["label"], early["repairs"]) == ("machinist:planning", 0)
    (forged := folder / "forged.jsonl").write_text(log.replace("Say hello", "Say adieu"))
    [line] = scene.start("replay", forged, "--verify").exits(1).stderr.splitlines()
    assert line.startswith("machinist: Event 1 (issue.assigned) was changed")
    assert not scene.home.exists()

    assert f"head {head}" in independently(export, key).stdout
    assert independently(forged, key).stdout == "line 2 does not follow the line before\n"
    forged.write_text(log[: log.rindex("at rest")] + "at ease" + log[log.rindex("at rest") + 7 :])
    assert independently(forged, key).returncode == 1

    move_to("restored")
    scene.start("restore", backup).exits(0)
    assert json.loads(scene.start("status", "--json").exits(0).stdout) == [status]
    again = scene.start("export", url, "--blobs", folder / "again").exits(0)
    assert (again.stdout, len(list((folder / "again").iterdir()))) == (log, len(blobs))


def test_an_issue_goes_on_after_its_unpushed_commit_expired_and_the_key_was_rotated(scene):
    async def expire(digest):
        home = Home(scene.home, settings.load(scene.home))
        async with home.bus(None) as bus:
            await orchestrator(home, bus)
            while await bus.blobs.is_whole(digest):
                await asyncio.sleep(0.05)

    scene.repo.push_refusal = "Not today."
    scene.run().exits(4)
    [change] = [e["result"] for e in scene.events("step.succeeded") if "implementer" in e["step"]]
    scene.configure('[audit]\nblob_retention = "1s"')
    asyncio.run(expire(change["head"]["bundle"]))
    scene.configure()
    (scene.home / "seal.key").unlink()
    scene.repo.push_refusal = None
    scene.run().exits(0)

    assert scene.requested().count("implementer") == 2
    told = scene.start("replay", scene.issue.url, "--key", scene.home / "seal.pub").exits(0).stdout
    old, new = re.findall(r"Signed by the key (\S+),", told)
    assert (old in scene.comment.body, new in scene.comment.body) == (False, True)
    assert "give --head" in told
