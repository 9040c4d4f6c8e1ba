"""A backup: a tar stream of every log as `export` gives it, its blobs, and what GitHub was shown.

Whatever else NATS holds can be made again from the logs.
"""

import asyncio
import io
import tarfile
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack
from itertools import batched
from typing import IO

import msgspec

from machinist_cli.audit.words import counted
from machinist_cli.terminal import say
from machinist_events import chain
from machinist_events.blobs import MissingBlobError, digests_in
from machinist_events.board import Receipt
from machinist_events.bus import Bus
from machinist_events.faults import FaultError
from machinist_events.issue import IssueRef
from machinist_events.log import DamagedLogError, Page

_FIRST, _LAST = "machinist-backup-1", "end"
_MEMBER_BYTES_MAX = 2_000_000_000
_LOGS_AT_ONCE = 32  # each commit is a round trip, and these share their packets
_WAITING_BYTES_MAX = 10_000_000  # a longer log is not held until others join it


async def write(bus: Bus, file: IO[bytes]) -> Counter[str]:
    """Each log is whole as of some moment, and its blobs come before it."""
    counts, seen = Counter[str](), set[str]()
    with _tar(file, "w|zst") as tar:

        def add(name: str, data: bytes = b"") -> None:
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(data), 0o600
            tar.addfile(member, io.BytesIO(data))
            counts[name.partition("/")[0]] += 1

        add(_FIRST)
        receipts = await bus.receipts.all()
        async for issue, page in _logs(bus):
            if isinstance(page, DamagedLogError):
                say(f"{page.fault.cause}. Its bytes are kept under damaged/, and not restored.")
                add(f"damaged/{issue.key}.jsonl", await bus.log.stored(issue))
                continue
            for digest in (each for each in digests_in(page.events) if each not in seen):
                seen.add(digest)
                try:
                    add(f"blobs/{digest}", await bus.blobs.get(digest))
                except MissingBlobError:
                    continue
                except FaultError as error:
                    say(f"{error.fault.cause}. It is left out.")
                    counts["damaged"] += 1
            if receipt := receipts.get(issue):
                add(f"receipts/{issue.key}.json", msgspec.json.encode(receipt))
            add(f"logs/{issue.key}.jsonl", page.stored)
        add(_LAST)
    return counts


async def _logs(bus: Bus) -> AsyncIterator[tuple[IssueRef, Page | DamagedLogError]]:
    issues, _ = await bus.log.touched_since(0)
    for some in batched(issues, _LOGS_AT_ONCE, strict=False):
        pages = await asyncio.gather(*(_read(bus, issue) for issue in some))
        for pair in zip(some, pages, strict=True):
            yield pair


async def _read(bus: Bus, issue: IssueRef) -> Page | DamagedLogError:
    try:
        return await bus.log.read(issue)
    except DamagedLogError as error:
        return error


async def restore(bus: Bus, file: IO[bytes]) -> Counter[str]:
    """Adds, and never replaces, so it can be run again after an interruption."""
    counts, logs = Counter[str](), dict[str, bytes]()

    async def take_logs() -> None:
        """One that is damaged holds back none of the others."""
        takings = [_take_log(bus, *each) for each in logs.items()]
        logs.clear()
        for outcome in await asyncio.gather(*takings, return_exceptions=True):
            if isinstance(outcome, BaseException):
                raise outcome
            counts[outcome] += 1

    try:
        async with AsyncExitStack() as stack:
            stack.push_async_callback(take_logs)  # also those that came whole before any damage
            for member in (tar := stack.enter_context(_tar(file, "r|*"))):
                if not (counts or member.name == _FIRST) or member.size > _MEMBER_BYTES_MAX:
                    raise tarfile.ReadError("it is not in a form that this release knows")
                kind, _, name = member.name.partition("/")
                if (content := tar.extractfile(member)) and kind == "logs":
                    logs[name] = content.read()
                elif content:
                    await _take(bus, kind, name, content.read())
                    counts[kind] += 1
                if len(logs) == _LOGS_AT_ONCE or member.size > _WAITING_BYTES_MAX:
                    await take_logs()
        if not counts[_LAST]:
            raise tarfile.ReadError("it is cut short")
    except (tarfile.TarError, EOFError, ValueError, chain.BrokenChainError) as error:
        raise FaultError(
            f"Cannot restore all of the backup: {error}",
            "Give a whole file from `machinist backup`.",
        ) from error
    return counts


def contents(counts: Counter[str]) -> str:
    return f"{counted(counts['logs'], 'log')} and {counted(counts['blobs'], 'blob')}"


def _tar(file: IO[bytes], mode: str) -> tarfile.TarFile:
    """`stream` keeps it from listing every member in memory."""
    return tarfile.open(fileobj=file, mode=mode, stream=True)  # type: ignore[call-overload,no-any-return]


async def _take(bus: Bus, kind: str, name: str, data: bytes) -> None:
    if kind == "blobs" and not await bus.blobs.is_whole(name):
        if await bus.blobs.put(data) != name:
            raise ValueError(f"the blob {name} is damaged")
    elif kind == "receipts":
        issue = IssueRef.from_key(name.removesuffix(".json"))
        if await bus.receipts.get(issue) is None:
            await bus.receipts.put(issue, msgspec.json.decode(data, type=Receipt))
    elif kind == "damaged":
        say(f"damaged/{name} was damaged when it was saved, and is not restored.")


async def _take_log(bus: Bus, name: str, data: bytes) -> str:
    """Returns what to count it among."""
    here = await _read(bus, issue := IssueRef.from_key(name.removesuffix(".jsonl")))
    if isinstance(here, Page) and data.startswith(here.stored):
        await bus.log.restore(issue, here.end, data.removeprefix(here.stored))
    elif not (isinstance(here, Page) and here.stored.startswith(data)):
        say(f"{issue} has another log here, which is left as it is.")
        return "conflicts"
    return "logs"
