"""What must hold after any kills, judged from GitHub, the agents' own words and the logs."""

import asyncio
import json
from collections import Counter
from compression import zstd
from contextlib import suppress

from machinist_cli.home import Home
from machinist_config import settings
from machinist_events import blobs
from machinist_events.board import Receipt
from machinist_events.issue import IssueRef
from machinist_events.outages import OUTAGES
from machinist_events.streams import Stream
from machinist_orchestrator.audit.export import entries_of
from machinist_orchestrator.audit.verify import MismatchError, verify
from tests.crashes import work
from tests.scene import MARKER

READY = "machinist:ready-for-review"
ATTEMPTS_MAX = 3
REPAIRS_PER_ASSIGNMENT = 3
SETTLE_S = 60


class Judge:
    def __init__(self, scene):
        self._scene, self._repo = scene, scene.repo
        self._offered = set()  # each branch and commit that was ever out of draft
        scene.github.on("POST", containing="ReadyForReview", times=None).after(self._look)
        scene.github.on("POST", "*/git-receive-pack", times=None).after(self._look)

    def _look(self):
        with self._repo.world.lock:
            self._offered |= {
                (p.branch, p.head_sha) for p in self._repo.pull_requests if not p.draft
            }

    def verdict(self, trials):
        """The breaches, and the totals."""
        logs, said = asyncio.run(self._records(trials))
        self._look()
        strays = self._repo.branches.keys() - {"main", *map(_branch, trials)}
        breaches, totals = [f"there is a stray branch {name}" for name in strays], Counter()
        for trial, log in zip(trials, logs, strict=True):
            events = [json.loads(line) for line in log.splitlines()]
            found = (
                *trial.breaches,
                *self._on_github(trial),
                *self._wrong_readies(trial, said),
                *_in_log(log, events),
            )
            breaches += (f"issue {trial.issue.number}: {each}" for each in found)
            totals += _tally(trial, events)
        return breaches, totals

    async def _records(self, trials):
        """Each log, and every line that an agent or a test printed."""
        home = Home(self._scene.home, settings.load(self._scene.home))
        async with home.bus(None) as bus:
            with suppress(TimeoutError):  # what is then amiss shows on GitHub
                await asyncio.wait_for(_settled(bus), SETTLE_S)
            refs = (IssueRef(self._repo.full_name, trial.issue.number) for trial in trials)
            logs = [await bus.log.stored(ref) for ref in refs]
            said = set()
            async for stored in Stream(bus.client, blobs.STREAM.name).since(0):
                said.update(zstd.decompress(stored.data).splitlines())
        return logs, said

    def _on_github(self, trial):
        issue, task, branch = trial.issue, trial.task, _branch(trial)
        if not trial.kills:
            yield "it met no kill"
        if issue.labels != [f"machinist:{task.outcome}"]:
            yield f"it ends as {issue.labels}, not as {task.outcome}"
        if (count := sum(each.body.startswith(MARKER) for each in issue.comments)) != 1:
            yield f"it has {count} state comments"
        pulls = [p for p in self._repo.pull_requests if p.branch == branch or issue in p.closes]
        if len(pulls) != 1:
            yield f"it has {len(pulls)} pull requests"
            return
        if pulls[0].draft == (task.outcome == "ready-for-review"):
            yield f"its pull request has draft={pulls[0].draft}"
        repairs = len(self._repo.commits(f"main..{branch}")) - 1
        if task.repaired == "sound":
            if repairs != (task.built != "sound"):
                yield f"it took {repairs} repairs"
        elif not 2 <= repairs <= REPAIRS_PER_ASSIGNMENT * trial.asks:
            yield f"it was given up after {repairs} repairs and {trial.asks} assignments"

    def _wrong_readies(self, trial, said):
        was_labelled = any(change.name == READY for change in trial.issue.label_history)
        offered = [sha for branch, sha in self._offered if branch == _branch(trial)]
        if was_labelled and not offered:
            yield "it was labelled ready with its pull request in draft"
        for sha in offered:
            line = self._repo.files(sha)[work.FILE].strip()
            if not line.startswith("sound"):
                yield f"{sha} was ready, and holds {line!r}"
            if blind := [each for each in work.JUDGES if f"{each} saw {line}".encode() not in said]:
                yield f"{sha} was ready, and unseen by {blind}"


async def _settled(bus):
    """Until the publisher has no doubt left about any write."""
    while True:
        with suppress(*OUTAGES):
            statuses, receipts = await bus.statuses.all(), await bus.receipts.all()
            if all(receipts.get(ref) == Receipt(each.milestone) for ref, each in statuses.items()):
                return
        await asyncio.sleep(0.2)


def _in_log(log, events):
    try:
        verify(entries_of(log))
    except MismatchError as error:
        yield f"its log does not verify: {error}"
    attempt = None
    for event in events:
        if "rules" in event:  # an input
            attempt = event.get("attempt")
        elif event.get("outcome") == "blocked" and attempt != ATTEMPTS_MAX:
            yield f"it was blocked with attempts to spare: {event['reason']}"


def _tally(trial, events):
    types = Counter(event["type"] for event in events)
    return Counter(
        {
            f"runs under {trial.way}": 1,
            f"ended as {', '.join(trial.issue.labels)}": 1,
            "kills: `machinist run`": trial.kills * ("run" in trial.way),
            "blocked, and assigned again": sum(e.get("outcome") == "blocked" for e in events),
            "events": len(events),
            **Counter(f"failed: {e['fault']['cause'][:70]}" for e in events if "fault" in e),
            **{f"events: {name}": types[name] for name in ("round.struck", "step.lost")},
        }
    )


def _branch(trial):
    return f"machinist/issue-{trial.issue.number}"
