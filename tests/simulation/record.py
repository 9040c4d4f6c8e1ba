"""The promises, checked from outside: against the server's store, GitHub and the cast's record."""

import asyncio
from collections import Counter, defaultdict

import msgspec

from machinist_events import chain
from machinist_events import schema as ev
from machinist_events.issue import IssueRef
from machinist_events.status import Status, label_of
from machinist_events.storage import STATUSES
from machinist_orchestrator.audit.export import entries_of
from machinist_orchestrator.audit.invariants import first_breach
from machinist_orchestrator.audit.verify import MismatchError, verify
from machinist_orchestrator.core.evolve import fold


class Record:
    def __init__(self, chaos, hub, cast):
        self._chaos, self._hub, self._cast = chaos, hub, cast
        self.logs = defaultdict(bytes)
        self.runs = {}
        self._assignments = set()
        self._commits = Counter()
        self._grown = asyncio.Event()

    def appended(self, subject, data):
        issue, expect = IssueRef.from_key(subject.rpartition(".")[2]), self._chaos.expect
        events = [chain.DECODER.decode(line) for line in data.splitlines()]
        self._chaos.note("log", issue, *(_summary(each) for each in events))
        self.logs[issue] += data
        try:
            run = self.runs[issue] = fold(self.runs.get(issue), events)
        except AssertionError as error:
            expect(False, f"the log cannot be folded: {error}")
            return
        if isinstance(told := events[0], ev.Assigned):
            expect(told.run_id not in self._assignments, "one assignment was taken on twice")
            self._assignments.add(told.run_id)
        if run.phase == "ready-for-review":
            expect(self._cast.is_verified(run.head.sha), "the log calls an unverified commit ready")
        self._commits[issue] += 1
        self._grown.set()

    async def after_commits(self, issue, count):
        """Or as soon as the issue is at rest."""
        goal = self._commits[issue] + count
        while self._commits[issue] < goal and not self.rest_of(issue):
            self._grown.clear()
            await self._grown.wait()

    def rest_of(self, issue):
        return self.runs[issue].rest if issue in self.runs else None

    def before_ready(self, last_seen_sha):
        """GitHub has no conditional write, so a push after the last look can slip through."""
        is_verified = self._cast.is_verified(last_seen_sha)
        self._chaos.expect(is_verified, "a pull request was marked ready at an unverified commit")

    def unsettled(self, person, broker):
        """What has yet to come true of an issue."""
        hub, issue, branch = self._hub, person.ref, person.issue.branch
        if not self.rest_of(issue):
            yield "the job is lost: it does not come to rest"
            return
        run = self.runs[issue]
        listed = broker.stream(f"KV_{STATUSES}").last(f"$KV.{STATUSES}.{issue.key}")
        if not listed or msgspec.json.decode(listed.data, type=Status) != Status.of(run):
            yield "the board differs from the log"
        if hub.labels[issue.number] != ["bug", label_of(run.phase)]:
            yield f"the labels are wrong: {hub.labels[issue.number]} for {run.phase}"
        comments = hub.comments_on(issue.number)
        head = chain.Tip().after(self.logs[issue].splitlines()[-1]).hash
        if len(comments) != 1:
            yield f"there is not one state comment: {len(comments)}"
        elif head not in comments[0]["body"]:
            yield "the state comment does not quote the log's head"
        for pull in hub.pulls_from(branch):
            is_ready, tip = run.phase == "ready-for-review", hub.branches[branch]
            if pull["state"] == "open" and pull["draft"] == is_ready:
                yield f"the draft mark is wrong: {pull['draft']} for {run.phase}"
            if pull["state"] == "open" and is_ready and not self._cast.is_verified(tip):
                yield "the pull request stays ready at an unverified commit"
            if pull["state"] == "open" and is_ready != (f"Commit {tip} passed" in pull["body"]):
                yield f"the description is wrong: {run.phase}"

    def audit(self, people):
        hub, expect = self._hub, self._chaos.expect
        ours = {person.issue.branch for person in people}
        expect(hub.branches.keys() <= {"main", *ours}, "there is a second branch")
        for person in people:
            branch, stored = person.issue.branch, self.logs[person.ref]
            expect(len(hub.pulls_from(branch)) <= 1, "there is a second pull request")
            kept = hub.history(hub.branches.get(branch))
            expect(all(sha in kept for sha in person.pushes), "a person's commit was dropped")
            try:
                self._chaos.tally["events verified"] += verify(entries_of(stored)).events
            except MismatchError as error:
                expect(False, f"the log does not verify: {error}")
            expect(
                not (breach := first_breach(stored.splitlines())), f"the log is unsound: {breach}"
            )


def _summary(event):
    about = getattr(event, "step", "") or getattr(event, "cause", "")
    return f"{event.__struct_config__.tag}({about})"
