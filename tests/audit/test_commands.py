"""An auditor's day with the real command, on one real run."""

import hashlib
import json
import re
import subprocess
from pathlib import Path

from tests.scene import finding

PAGE = Path(__file__).parents[2] / "docs/audit.md"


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

    script = re.search(r"```sh\n(# usage: sh check.sh.*?)```", PAGE.read_text(), re.DOTALL)[1]

    def independently(file):
        return subprocess.run(["sh", "-c", script, "sh", file, key], capture_output=True, text=True)

    assert f"head {head}" in independently(export).stdout
    assert independently(forged).stdout == "line 2 does not follow the line before\n"
    forged.write_text(log[: log.rindex("at rest")] + "at ease" + log[log.rindex("at rest") + 7 :])
    assert independently(forged).returncode == 1

    move_to("restored")
    scene.start("restore", backup).exits(0)
    assert json.loads(scene.start("status", "--json").exits(0).stdout) == [status]
    again = scene.start("export", url, "--blobs", folder / "again").exits(0)
    assert (again.stdout, len(list((folder / "again").iterdir()))) == (log, len(blobs))
