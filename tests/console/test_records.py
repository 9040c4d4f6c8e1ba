"""The console and the API on records that a good run does not leave."""

import asyncio
import re

from msgspec.structs import replace

from machinist_events import schema as ev
from machinist_events.faults import Fault
from machinist_events.issue import Check, IssueRef, Remark
from machinist_events.status import Status
from machinist_events.steps import Provenance
from tests.audit.logs import damaged_blob, planned, repaired_and_merged, stored
from tests.console.plane import HERE
from tests.core.table import ISSUE, Table, assigned, raised
from tests.scene import FILES


def hostile(place):
    return f'<i>{place}"\u202e'


def step_paths(page):
    return re.findall(rf'href="({HERE}/steps/\d+)"', page)


async def test_a_blob_is_shown_or_its_absence_explained(planes):
    async with planes as plane:
        whole, expired = await plane.bus.blobs.put(b"<b>a prompt"), "e" * 64
        spoilt = await damaged_blob(plane.bus)
        table = assigned()
        for kind, transcript in (("planner", expired), ("baseline", spoilt)):
            made = Provenance(prompt=whole, transcript=transcript)
            result = table.usual(kind)
            table.tell(ev.StepSucceeded(**table.report(kind), result=result, provenance=made))
        await plane.holds(table)
        http = await plane.visitor()
        paths = step_paths((await http.get(HERE)).text)
        for path, words in zip(paths, ("blob_retention", "is damaged"), strict=True):
            page = (await http.get(path)).raise_for_status().text
            assert (words in page, "&lt;b&gt;a prompt" in page) == (True, True)
        for prefix in ("", "/api/v1"):
            blob = await http.get(f"{prefix}/blobs/{whole}")
            assert (blob.content, "html" in blob.headers["content-type"]) == (b"<b>a prompt", False)
            gone = await http.get(f"{prefix}/blobs/{expired}")
            assert (gone.status_code, "blob_retention" in gone.text) == (404, True)
            junk = await http.get(f"{prefix}/blobs/{spoilt}")
            assert (junk.status_code, "is damaged" in junk.text) == (500, True)


async def test_a_damaged_log_needs_a_person_who_can_download_it(planes, github):
    github.create_repository(ISSUE.repository, FILES).open_issue("T", "B")
    async with planes as plane:
        await plane.holds(table := assigned().play())
        await plane.bus.client.jetstream().publish(f"machinist.log.{ISSUE.ref.key}", b"junk")
        http = await plane.visitor()
        page = await http.get(HERE)
        assert (page.status_code, f'href="{HERE}/events.txt"' in page.text) == (500, True)
        for path in (f"{HERE}/events.txt", f"/api/v1{HERE}/events"):
            assert (await http.get(path)).content == stored(table) + b"junk"
        operator, job = await plane.visitor("operator"), {"prompt": f"Complete {ISSUE.ref}"}
        for answer in (
            await http.get(f"/api/v1{HERE}"),
            await operator.post(f"/api/v1{HERE}/cancel"),
            await operator.post("/api/v1/jobs", json=job),
        ):
            assert (answer.status_code, "is damaged" in answer.json()["detail"]) == (500, True)
        assert "is damaged" in (await http.get("/?state=needs-a-person")).text


async def test_an_issue_whose_pull_request_is_closed_needs_nobody(planes):
    def resting(number, stop, *, is_closed):
        table = Table()
        table.assign(issue=replace(ISSUE, number=number))
        stop(table.play(until="scribe"))
        if is_closed:
            table.tell(ev.Closed(what="pull request"))
        return table

    stops = (lambda t: t.fail("scribe", "permanent"), lambda t: t.tell(ev.Cancelled(actor="me")))
    async with planes as plane:
        await plane.holds(
            repaired_and_merged(),
            *(resting(n, stop, is_closed=True) for n, stop in enumerate(stops, 2)),
            *(resting(n, stop, is_closed=False) for n, stop in enumerate(stops, 4)),
        )
        http = await plane.visitor()
        for state, numbers in (("closed", "123"), ("needs-a-person", "45")):
            issues = (await http.get(f"/api/v1/status?state={state}")).json()["issues"]
            assert "".join(sorted(each["name"][-1] for each in issues)) == numbers


async def test_two_assignments_with_hostile_text_from_every_side(planes):
    table = assigned().play(until="reviewer.tests")
    made = Provenance(executor=hostile("executor"), model=hostile("model"))
    table.tell(ev.StepSucceeded(**table.report("reviewer.tests"), result=raised(), provenance=made))
    table.finish("push")
    check = Check(name=hostile("check"), status="failed", output=hostile("output"))
    table.tell(ev.ChecksReported(sha=table.run.head.sha, checks=(check,)))
    fault = Fault("permanent", hostile("cause"), hostile("remedy"))
    table.play(until="fixer").tell(ev.StepFailed(**table.report("fixer"), fault=fault))
    blocked_at, table.now_ms = len(table.log), 60_000
    remark = Remark(id="1", author=hostile("author"), body=hostile("remark"))
    table.assign(actor=hostile("actor"), remarks=(remark,))
    async with planes as plane:
        await plane.holds(table.play())
        http = await plane.visitor()
        overview = (await http.get(HERE)).text
        later, earlier = overview.split('<details id="work-')[1:]
        assert (">planner<" in earlier, ">planner<" in later) == (True, False)
        assert (">fault<" in earlier, ">fault<" in later, ">scribe<" in later) == (
            True,
            False,
            True,
        )

        paths = ["/", "/totals", HERE, f"{HERE}?at={blocked_at}", f"{HERE}/events"]
        pages = [(await http.get(p)).raise_for_status().text for p in paths + step_paths(overview)]
    assert not re.search("<i>|\u202e", shown := "".join(pages))
    places = "actor author cause check executor model output remark remedy"
    assert set(re.findall(r"&lt;i&gt;(\w+)", shown)) == set(places.split())
    [challenge] = [page for page in pages if "<h2>challenger</h2>" in page]
    assert 'class="finding"' in challenge, "a verdict stands beside its finding"


async def test_the_index_is_built_before_anyone_asks(planes):
    async with planes as plane:
        await plane.bus.statuses.put(IssueRef("acme/shop", 7), Status.of(planned(None).run))
        app, _ = await plane.replica()
        while not app.catalog.count():
            await asyncio.sleep(0.01)
        assert app.catalog.count("needs-human") == 1
