"""Backups, projections, retention and keys, on real JetStream."""

import asyncio
import io
import tarfile
from copy import replace

import pytest

from machinist_cli.audit import backup
from machinist_cli.audit.seal_key import seal_key
from machinist_cli.audit.trust import fingerprints_in
from machinist_cli.home import Home
from machinist_config.settings import Audit, Settings
from machinist_config.values import Duration
from machinist_events.faults import FaultError
from machinist_events.issue import IssueRef
from machinist_events.log import Position
from machinist_events.seal import fingerprint
from machinist_events.status import Status
from machinist_events.steps import Provenance
from machinist_events.storage import STATUSES
from machinist_orchestrator.rebuild import rebuild
from tests.audit.logs import damaged_blob, planned, repaired_and_merged, stored
from tests.core.table import ISSUE, assigned

TABLE = repaired_and_merged()
LOG = stored(TABLE)
OTHER = IssueRef("acme/shop.js", 2)


@pytest.fixture
async def bus(tmp_path):
    async with Home(tmp_path / "home", Settings()).bus(None) as connected:
        yield connected


async def test_the_board_is_made_again_whatever_became_of_it(bus):
    await bus.log.restore(ISSUE.ref, Position(), LOG)
    js = bus.client.jetstream()
    await js.publish(f"machinist.log.{OTHER.key}", b"junk")
    await js.delete_stream(f"KV_{STATUSES}")
    await bus.storage.provide(bus.client)
    await js.publish(f"$KV.{STATUSES}.{ISSUE.ref.key}", b"junk")
    await bus.statuses.put(IssueRef("acme/stray", 1), Status.of(TABLE.run))
    count, [damaged] = await rebuild(bus)
    assert (count, await bus.statuses.all()) == (1, {ISSUE.ref: Status.of(TABLE.run)})
    assert str(OTHER) in str(damaged)


async def test_a_restore_adds_what_is_missing_and_replaces_nothing(bus, tmp_path):
    for issue in (ISSUE.ref, OTHER):
        await bus.log.restore(issue, Position(), LOG)
    await backup.write(bus, file := io.BytesIO())
    begun, rival = stored(assigned()), stored(assigned(strikes=2))
    async with Home(tmp_path / "other", Settings()).bus(None) as other:
        await other.log.restore(ISSUE.ref, Position(), begun)
        await other.log.restore(OTHER, Position(), rival)
        for _ in range(2):
            counts = await backup.restore(other, io.BytesIO(file.getvalue()))
            assert (counts["logs"], counts["conflicts"]) == (1, 1)
        assert [await other.log.stored(each) for each in (ISSUE.ref, OTHER)] == [LOG, rival]
    for spoilt in (b"", LOG, file.getvalue()[:-200], file.getvalue()[:40] + b"x" * 9000):
        with pytest.raises(FaultError, match="Cannot restore"):
            await backup.restore(bus, io.BytesIO(spoilt))


async def test_more_logs_than_are_taken_at_once_all_arrive(bus, tmp_path):
    logs = {IssueRef("acme/shop", n): stored(assigned(strikes=n)) for n in range(1, 41)}
    for issue, log in logs.items():
        await bus.log.restore(issue, Position(), log)
    await backup.write(bus, file := io.BytesIO())
    async with Home(tmp_path / "other", Settings()).bus(None) as other:
        assert (await backup.restore(other, io.BytesIO(file.getvalue())))["logs"] == 40
        assert {issue: await other.log.stored(issue) for issue in logs} == logs


async def test_a_backup_that_is_cut_short_gives_every_log_before_the_cut(bus):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as tar:
        members = {"machinist-backup-1": b"", f"logs/{ISSUE.ref.key}.jsonl": LOG}
        for name, data in (members | {f"blobs/{'0' * 64}": bytes(100_000)}).items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    with pytest.raises(FaultError, match="Cannot restore all"):
        await backup.restore(bus, io.BytesIO(file.getvalue()[:-50_000]))
    assert await bus.log.stored(ISSUE.ref) == LOG


async def test_a_backup_goes_on_past_damage_and_a_restore_tells_of_it(bus, tmp_path, capsys):
    whole, spoilt = await bus.blobs.put(b"a prompt"), await damaged_blob(bus)
    made = Provenance(prompt=whole, transcript=spoilt)
    await bus.log.restore(ISSUE.ref, Position(), stored(planned(made)))
    await bus.client.jetstream().publish(f"machinist.log.{OTHER.key}", b"junk")
    counts = await backup.write(bus, file := io.BytesIO())
    assert (backup.contents(counts), counts["damaged"]) == ("1 log and 1 blob", 2)
    assert spoilt in capsys.readouterr().err
    await backup.restore(bus, io.BytesIO(file.getvalue()))
    assert "was damaged when it was saved" in capsys.readouterr().err


async def test_blobs_expire_and_events_do_not(bus):
    await bus.log.restore(ISSUE.ref, Position(), LOG)
    digest = await bus.blobs.put(b"a transcript")
    assert await bus.blobs.is_whole(digest)
    await replace(bus.storage, blob_retention_s=Duration(0.2)).enforce(bus.client)
    while await bus.blobs.is_whole(digest):
        await asyncio.sleep(0.05)
    assert await bus.log.stored(ISSUE.ref) == LOG


def test_a_home_keeps_its_key_and_every_public_key_that_it_has_had(tmp_path, monkeypatch):
    home = Home(tmp_path, Settings())
    first, pem = seal_key(home).public, (tmp_path / "seal.key").read_text()
    assert (seal_key(home).public, (tmp_path / "seal.key").stat().st_mode & 0o777) == (first, 0o600)
    (tmp_path / "seal.key").unlink()
    both = {fingerprint(first), fingerprint(seal_key(home).public)}
    assert (len(both), fingerprints_in(str(tmp_path / "seal.pub"))) == (2, both)

    (file := tmp_path / "given.pem").write_text(pem, encoding="utf-8-sig", newline="\r\n")
    given = Home(tmp_path, Settings(audit=Audit(seal_key_file=file)))
    assert (seal_key(given).public, fingerprints_in(str(file))) == (first, {fingerprint(first)})
    monkeypatch.setenv("MACHINIST_SEAL_KEY", "not a key")
    with pytest.raises(FaultError, match="MACHINIST_SEAL_KEY is not an Ed25519"):
        seal_key(given)
