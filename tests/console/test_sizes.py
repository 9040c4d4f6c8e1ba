"""A page shows a part of what is large, says so, and leads to the rest."""

import html
import re
from copy import replace

from machinist_events.issue import Remark, Revision
from machinist_events.schema import Cancelled
from machinist_events.steps import Change
from machinist_intake.console.diff import FILES_MAX
from tests.audit.logs import stored
from tests.console.plane import HERE
from tests.core.table import ISSUE, Table, assigned
from tests.sandbox.harness import Repository


async def pages_from(http, path, direction):
    """Each page and its address, for as long as one links to another in this direction."""
    pages = {}
    while path:
        assert path not in pages
        pages[path] = text = (await http.get(path)).raise_for_status().text
        link = re.search(rf'rel="{direction}" href="([^"]+)"', text)
        path = link and html.unescape(link[1])
    return pages


def on_each(pages, pattern):
    return [sorted(map(int, re.findall(pattern, text))) for text in pages.values()]


async def test_every_event_spell_and_round_of_a_long_history_is_on_one_page(planes):
    table = assigned().play()
    table.inputs_left = 1_000
    for number in range(24):
        table.assign(remarks=(Remark(id=str(number), author="maintainer", body="More."),))
        table.play()
    (neighbour := Table()).assign(issue=replace(ISSUE, number=10))
    async with planes as plane:
        await plane.holds(table, neighbour)
        http = await plane.visitor()
        assert (await http.get(f"{HERE}/events.txt")).content == stored(table)
        walks = []
        for start in (f"{HERE}/events", HERE):
            back = await pages_from(http, start, "prev")
            walks += back, await pages_from(http, list(back)[-1], "next")
    events_back, events_on, spells_back, spells_on = walks

    seqs = list(range(1, len(table.log) + 1))
    assert on_each(events_on, r'\?at=(\d+)">\d') == [seqs[:500], seqs[500:]]
    assert on_each(events_back, r'\?at=(\d+)">\d') == [seqs[500:], seqs[:500]]
    spells = on_each(spells_on, r'id="work-(\d+)')
    assert spells == on_each(spells_back, r'id="work-(\d+)')[::-1]
    assert (list(map(len, spells)), len(set().union(*spells))) == ([5, 10, 10], 25)
    rounds = [re.findall(r'<article id="(round-[^"]+)', text) for text in spells_back.values()]
    assert (list(map(len, rounds)), len(set().union(*rounds))) == ([10, 10, 5], 25)


async def test_a_log_that_was_shown_before_is_shown_with_its_news_or_its_damage(planes):
    async with planes as plane:
        await plane.holds(assigned())
        http = await plane.visitor("operator")
        assert "run cancelled" not in (await http.get(f"{HERE}/events")).raise_for_status().text
        await plane.bus.desk.tell("intake", ISSUE.ref, Cancelled(actor="maintainer"))
        assert "run cancelled" in (await http.get(f"{HERE}/events")).text
        await plane.bus.client.jetstream().publish(f"machinist.log.{ISSUE.ref.key}", b"junk")
        assert (await http.get(HERE)).status_code == 500


async def test_a_diff_of_many_files_shows_the_first_and_counts_the_rest(planes):
    moved = "A line that moves.\n" * 9
    many = {f"part/{number:03}": f"line {number}\n" for number in range(FILES_MAX + 5)}
    odd = {"old": None, "-new*": moved, ":(top)R1": "odd\n", "gone": None}
    async with planes as plane:
        (mirror := plane.home.path / "git/acme/shop.git").mkdir(parents=True)
        source = Repository(mirror).source({"old": moved, "gone": "Bye.\n"}, many | odd)
        (table := Table()).assign(base_sha=source.base)
        change = Change("s", Revision(source.head, source.base))
        table.play(until="implementer").finish("implementer", change)
        await plane.holds(table)
        http = await plane.visitor()
        page, whole = [(await http.get(f"{HERE}/{name}")).text for name in ("diff", "diff.txt")]
    shown = re.findall("<summary><code>(.*?)</code>", page)
    assert shown == ["-new*", ":(top)R1", "gone", *many][:FILES_MAX]
    for words in ("rename from old", "308 files changed", "8 more files cut"):
        assert words in page
    assert whole.count("diff --git") == 308
