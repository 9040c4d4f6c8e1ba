"""`machinist replay`: an issue's history, from its log alone."""

from argparse import Namespace
from collections.abc import Sequence
from os.path import exists

from machinist_cli.audit import history
from machinist_cli.audit.files import to_read
from machinist_cli.report import print_json, print_status
from machinist_cli.terminal import complain, say
from machinist_events.faults import FaultError
from machinist_events.status import Status
from machinist_orchestrator.audit.export import Entry, entries_of, state_after
from machinist_orchestrator.audit.verify import MismatchError, check_chain, verify
lazy from machinist_cli import target
lazy from machinist_cli.audit.source import open_source
lazy from machinist_cli.audit.trust import fingerprints_in, head_in
lazy from machinist_cli.home import Home

_FILE_BYTES_MAX = 256_000_000


async def main(arguments: Namespace) -> int:
    head = None if arguments.head is None else head_in(arguments.head)
    keys = {each for given in arguments.key for each in fingerprints_in(given)}
    entries = entries_of(await _saved(arguments.source))
    is_verifying = arguments.verify or bool(head or keys)
    if not any(entry.event for entry in entries) and not (is_verifying and len(entries) < 2):
        raise FaultError(
            f"{arguments.source} holds no event log", "Give a file from `machinist export`."
        )
    if arguments.at is not None and not 1 <= arguments.at <= len(entries):
        raise FaultError(f"There is no event {arguments.at}", f"Give --at 1 to {len(entries)}.")
    verdict: list[str] = []
    try:
        if is_verifying:
            verified = verify(entries, keys=keys, head=head)
            verdict = list(history.verdict(verified, keys_given=bool(keys), head_given=bool(head)))
        else:
            check_chain(entries)
    except MismatchError as error:
        if is_verifying:
            complain(f"{error}. Export it again from the control plane, and compare.")
            return 1
        say(f"Do not trust what follows. {error}.")
    if arguments.json:
        print_json(_status(entries[: arguments.at]))
        for line in verdict:
            say(line)
    else:
        _tell(entries[: arguments.at], verdict)
    return 0


async def _saved(name: str) -> bytes:
    if name == "-" or exists(name):  # noqa: PTH110, as a URL can be too long for a file's name
        return _read(name)
    if not any(mark in name for mark in ("#", "://")) and not name.strip().isdigit():
        raise FaultError(
            f"{name} is neither a file nor an issue", "Give an export, or owner/repo#12."
        )
    home = Home.find()
    async with open_source(home, target.named(name, home.settings)) as source:
        return source.stored


def _read(name: str) -> bytes:
    with to_read(name, "Give a file from `machinist export`.") as file:
        saved = file.read(_FILE_BYTES_MAX + 1)
    if len(saved) > _FILE_BYTES_MAX:
        raise FaultError(f"{name} is over {_FILE_BYTES_MAX:,} bytes", "Give one issue's export.")
    return saved


def _status(entries: Sequence[Entry]) -> Status:
    if (run := state_after(entries)) is None:
        raise FaultError(
            "The issue had not been taken on by then, so it has no status", "Leave out --json."
        )
    return Status.of(run)


def _tell(entries: Sequence[Entry], verdict: list[str]) -> None:
    print("\n".join(history.timeline(entries)))
    if run := state_after(entries):
        print()
        print_status(Status.of(run))
    if verdict:
        print("", *verdict, sep="\n")
