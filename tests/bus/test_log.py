import asyncio
import random

import nats.js.errors
import pytest

from machinist_events import chain
from machinist_events.board import Receipt, Shelf
from machinist_events.faults import FaultError
from machinist_events.issue import IssueRef
from machinist_events.log import Position
from machinist_events.schema import Cancelled
from machinist_events.snapshot import all_by_way_of
from machinist_events.storage import RECEIPTS
from machinist_events.streams import ConflictError
from tests.core.table import KEY, assigned

ISSUE = IssueRef("acme/shop.js", 1)


async def test_one_of_six_racing_appends_wins(bus):
    appends = (bus.log.append(ISSUE, Position(), [Cancelled(actor=a)], 1, KEY) for a in "abcdef")
    outcomes = await asyncio.gather(*appends, return_exceptions=True)
    assert sum(isinstance(each, ConflictError) for each in outcomes) == 5
    page = await bus.log.read(IssueRef("ACME/Shop.JS", 1))
    assert (len(page.events), page.end in outcomes) == (1, True)


async def test_issues_with_similar_names_have_their_own_logs(bus):
    await bus.log.append(ISSUE, Position(), [Cancelled(actor="a")], 1, KEY)
    for other in (IssueRef("acme/shop", 1), IssueRef("acme/shop.js", 11)):
        assert (await bus.log.read(other)).events == []
    assert IssueRef.from_key(ISSUE.key) == ISSUE


async def test_the_largest_commit_comes_back_and_a_larger_one_is_refused(bus):
    end = await bus.log.append(ISSUE, Position(), [Cancelled(actor="a" * 999_000)], 1, KEY)
    with pytest.raises(FaultError, match="over the limit"):
        await bus.log.append(ISSUE, end, [Cancelled(actor="a" * 1_000_000)], 1, KEY)
    assert (await bus.log.read(ISSUE)).end == end


async def test_a_damaged_log_is_refused_on_load_and_cannot_be_purged(bus):
    await bus.log.append(ISSUE, Position(), [Cancelled(actor="a")], 1, KEY)
    js = bus.client.jetstream()
    await js.publish(f"machinist.log.{ISSUE.key}", b"junk\n")
    with pytest.raises(FaultError, match="damaged: event 2"):
        await bus.log.read(ISSUE)
    with pytest.raises(nats.js.errors.APIError):
        await js.purge_stream("MACHINIST_LOG")


@pytest.mark.parametrize(
    "tamper",
    [
        lambda lines: lines[:3] + lines[4:],
        lambda lines: [lines[1], lines[0], *lines[2:]],
        lambda lines: [lines[0].replace(b"maintainer", b"stranger"), *lines[1:]],
    ],
    ids=["removed", "reordered", "edited"],
)
def test_a_removed_reordered_or_edited_event_breaks_the_chain(tamper):
    stored, _ = chain.extend(chain.Tip(), assigned().play().log, 1, KEY)
    with pytest.raises(chain.BrokenChainError):
        chain.follow(chain.Tip(), b"\n".join(tamper(stored.splitlines())))


@pytest.mark.parametrize("size", [0, 512 * 1024, 3_000_000])
async def test_a_blob_comes_back_by_its_hash(bus, size):
    data = random.Random(1).randbytes(size)
    digest = await bus.blobs.put(data)
    assert (await bus.blobs.put(data), await bus.blobs.get(digest)) == (digest, data)
    with pytest.raises(FaultError, match="missing"):
        await bus.blobs.get("0" * 64)


async def test_a_listing_holds_every_issue_that_was_put_and_not_forgotten(bus):
    issues = [IssueRef("acme/shop", number) for number in range(1, 400)]
    assert await bus.receipts.all() == {}
    for issue in issues:
        await bus.receipts.put(issue, Receipt("m"))
    await bus.receipts.forget(issues.pop(0))
    for _ in range(5):
        assert list(await bus.receipts.all()) == issues


async def test_a_listing_by_way_of_a_file_is_never_stale(bus, tmp_path):
    def listed():
        shelf = Shelf(bus.client, RECEIPTS, Receipt)
        return all_by_way_of(tmp_path / "copy", shelf)

    async def fill(milestone):
        issues = [IssueRef("acme/shop", number) for number in range(1, 300)]
        await asyncio.gather(*(bus.receipts.put(each, Receipt(milestone)) for each in issues))
        return dict.fromkeys(issues, Receipt(milestone))

    expected = await fill("first")
    assert (await listed(), (tmp_path / "copy").exists()) == (expected, True)
    await bus.receipts.forget(expected.popitem()[0])
    await bus.receipts.put(ISSUE, Receipt("new"))
    assert await listed() == expected | {ISSUE: Receipt("new")}
    await bus.client.jetstream().delete_stream(f"KV_{RECEIPTS}")
    await bus.storage.provide(bus.client)
    expected = await fill("second")
    assert await listed() == expected
    (tmp_path / "copy").write_bytes(b"damaged")
    assert await listed() == expected


async def test_a_reader_notices_that_its_bucket_was_deleted_and_made_again(bus):
    for number in range(1, 4):
        await bus.receipts.put(IssueRef("acme/shop", number), Receipt("old"))
    old, cursor = await bus.receipts.news(0)
    await bus.client.jetstream().delete_stream(f"KV_{RECEIPTS}")
    await bus.storage.provide(bus.client)
    await bus.receipts.put(ISSUE, Receipt("new"))
    while not (news := (await bus.receipts.news(cursor))[0]):
        await asyncio.sleep(0.1)
    assert news == dict.fromkeys(old) | {ISSUE: Receipt("new")}


async def test_a_listing_is_whole_while_its_values_are_being_replaced(bus):
    issues = [IssueRef("acme/shop", number) for number in range(1, 60)]

    async def rewrite():
        await asyncio.gather(*(bus.receipts.put(each, Receipt("m")) for each in issues))

    await rewrite()
    for _ in range(40):
        listed, _ = await asyncio.gather(Shelf(bus.client, RECEIPTS, Receipt).all(), rewrite())
        assert set(listed) == set(issues)
