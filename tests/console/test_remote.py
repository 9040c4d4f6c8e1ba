"""The commands of an auditor who has a control plane's address and its read-only token."""

import asyncio
import json
from argparse import Namespace

import pytest
from msgspec.structs import replace

from machinist_cli.commands import export, replay, status
from machinist_events.faults import FaultError
from machinist_events.issue import IssueRef
from machinist_events.log import Position
from machinist_events.status import Status
from machinist_events.steps import Provenance
from tests.audit.logs import damaged_blob, planned, rechained, stored
from tests.audit.test_verify import under_later_rules
from tests.core.table import KEY


async def leave_for_a_laptop(plane, folder, monkeypatch):
    _, url = await plane.replica()
    (folder / "config.toml").write_text(
        f'[control_plane]\nurl = "{url}"\ntoken_file = "{plane.home.path}/server/reader.token"'
    )
    monkeypatch.setenv("MACHINIST_HOME", str(folder))


async def test_export_and_replay(planes, tmp_path, monkeypatch, capsys):
    async def exported(number, blobs=None):
        code = await export.main(Namespace(issue=f"acme/shop#{number}", blobs=blobs))
        return code, *capsys.readouterr()

    async with planes as plane:
        bus, folder = plane.bus, tmp_path / "blobs"
        whole = await bus.blobs.put(b"a prompt")
        await plane.holds(table := planned(Provenance(prompt=whole, transcript="e" * 64)))
        await leave_for_a_laptop(plane, tmp_path, monkeypatch)

        code, log, said = await exported(1, str(folder))
        assert (code, log.encode(), "Left out 1" in said) == (0, stored(table), True)
        assert {file.name: file.read_bytes() for file in folder.iterdir()} == {whole: b"a prompt"}
        with pytest.raises(FaultError, match="Cannot make the folder"):
            await exported(1, str(folder / whole))

        asked = Namespace(source="acme/shop#1", verify=True, head=None, key=[], at=None, json=False)
        assert await replay.main(asked) == 0
        assert f"Verified: {len(table.log)} events" in capsys.readouterr().out

        spoilt = planned(Provenance(prompt=await damaged_blob(bus)))
        await bus.log.restore(IssueRef("acme/shop", 2), Position(), stored(spoilt))
        code, _, said = await exported(2, str(folder))
        assert (code, f"machinist: The blob {'d' * 64} is damaged" in said) == (1, True)

        js, later = bus.client.jetstream(), rechained(under_later_rules(), KEY)
        await js.publish("machinist.log.acme/shop/3", later)
        assert await exported(3) == (0, later.decode(), ""), "a later release's log is no damage"
        await js.publish("machinist.log.acme/shop/1", b"junk\n")
        code, damaged, said = await exported(1)
        assert (code, damaged, "is damaged" in said) == (1, log + "junk\n", True)
    assert not (tmp_path / "nats").exists()


async def test_status_follows_next_through_every_page(planes, tmp_path, monkeypatch, capsys):
    usual, numbers = Status.of(planned(None).run), range(1001, 0, -1)
    statuses = {n: replace(usual, name=f"acme/shop#{n}", since_ms=n) for n in numbers}
    async with planes as plane:
        put = plane.bus.statuses.put
        await asyncio.gather(*(put(IssueRef("acme/shop", n), s) for n, s in statuses.items()))
        http = await plane.visitor()
        for offset, count, following in ((0, 2, 2), (999, 2, None), (10**30, 0, None)):
            page = (await http.get(f"/api/v1/status?limit=2&offset={offset}")).json()
            assert (len(page["issues"]), page["total"], page["next"]) == (count, 1001, following)
        assert "51\u2013100 of 1,001" in (await http.get("/?state=needs-human&offset=50")).text

        await leave_for_a_laptop(plane, tmp_path, monkeypatch)
        assert await status.main(Namespace(issue=None, json=True)) == 0
    assert [each["since_ms"] for each in json.loads(capsys.readouterr().out)] == list(numbers)
