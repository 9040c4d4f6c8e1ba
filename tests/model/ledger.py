"""The checker's own record of an issue, and the promises that each commit must keep.

It is made from the lines of the log alone. It never reads the state under test, and calls no code
of the core, so a state that is wrong cannot vouch for itself.
"""

from copy import copy

from msgspec import Struct
from msgspec.structs import replace

from machinist_events import schema as ev
from machinist_events import steps as results
from machinist_events.issue import Revision
from machinist_events.steps import REVIEWERS

PANEL = (*REVIEWERS, "gate")


class BrokenPromiseError(AssertionError): ...


def promise(is_kept, text):
    if not is_kept:
        raise BrokenPromiseError(text)


class Task(Struct, frozen=True):
    kind: str
    saw: tuple  # the subject when it was requested
    attempt: int = 1
    failures: int = 0
    fault: str | None = None  # the kind of fault, while it waits to be tried again


class Ledger(Struct):
    terms: ev.Assigned | None = None  # the latest assignment, as amended by `Resumed`
    commits: int = 0
    slot: bool = False
    rest: str | None = None
    tasks: frozendict = frozendict()  # by step id
    timers: frozenset = frozenset()
    names: frozenset = frozenset()  # of every timer and attempt that there has been
    groundwork: frozenset = frozenset()  # which of the plan and the baseline are up to date
    head: Revision | None = None
    pushed: str | None = None
    pull: object = None
    edition: int = 0  # grows whenever the verdicts so far cease to count
    seen: frozendict = frozendict()  # what each of the panel and the challenger said of the subject
    checks: tuple | None = None
    judged: str | None = None
    repairs: int = 0
    repairs_left: int = 0
    conflict: bool = False
    unheard: tuple = ()  # what writers have said, and no assignment has brought in
    request: str | None = None  # of a writer: "open", or "unpushed" once the fixer has met it
    unsigned: bool = False  # whether a commit that was made with no key has yet to be pushed
    stop: str | None = None  # the cause for which the commit in hand must come to rest

    @property
    def policy(self):
        return self.terms.policy

    @property
    def subject(self):
        """What a verdict is about."""
        return self.head and self.head.sha, self.policy.test, self.edition

    @property
    def is_pushed(self):
        return self.head is not None and self.head.sha == self.pushed

    @property
    def is_published(self):
        return self.is_pushed and self.pull is not None and not self.pull.closed

    @property
    def findings(self):
        return [f for source in PANEL if source in self.seen for f in self.seen[source].findings]

    @property
    def blocked_by(self):
        rulings = self.seen["challenger"].verdicts if "challenger" in self.seen else ()
        refuted = {each.id for each in rulings if each.verdict == "refuted"}
        standing = (f for f in self.findings if f.id not in refuted)
        return {f.raised_by for f in standing if f.severity == "blocker"}

    @property
    def is_heard(self):
        challenged = "challenger" in self.seen or not self.findings
        return all(source in self.seen for source in PANEL) and challenged

    @property
    def has_grounds(self):
        red_gate = any(run.exit_code != 0 for run in self.seen["gate"].trial.runs)
        red_check = any(c.status == "failed" and not c.fails_on_base for c in self.checks or ())
        return bool(self.blocked_by) or red_gate or red_check

    @property
    def is_fit(self):
        checked = self.checks is not None and all(c.status != "running" for c in self.checks)
        return self.is_heard and checked and not self.has_grounds

    @property
    def wants_repair(self):
        return self.judged == "struck" or self.conflict or self.request == "open"

    def after(self, commit):
        ledger = copy(self)
        ledger.commits += 1
        told, *decisions = commit
        ledger._told(told)
        for decision in decisions:
            ledger._decided(told, decision)
        promise(ledger.stop is None, f"it rests at once for the cause `{ledger.stop}`")
        return ledger

    # What the world did.

    def _told(self, event):
        match event:
            case ev.StepSucceeded():
                self._succeeded(self._end(event.step), event.result)
            case ev.StepFailed():
                self._failed(event.step, event.fault.kind)
            case ev.StepLost():
                self._failed(event.step, "transient")
            case ev.TimerFired():
                self.timers -= {event.timer}
            case ev.SlotGranted():
                self.slot = True
            case ev.ChecksReported():
                self.checks = event.checks
            case ev.HeadMoved():
                self._found(event.head)
                self.rest = None
            case ev.BaseConflicted():
                self.conflict, self.rest = True, None
                self._drop_timers("checks-")
            case ev.Closed():
                self._closed(event.what)
            case ev.Cancelled():
                self.stop = "cancelled"
            case ev.Resumed():
                self._under(replace(self.terms, job=event.job, policy=event.policy))
            case ev.Assigned():
                self._assigned(event)

    def _succeeded(self, task, result):
        match result:
            case results.Review() | results.Tested() | results.Challenge():
                if task.kind != "baseline":
                    promise(task.saw == self.subject, "a verdict counts only for what it saw")
                    self.seen |= {task.kind: result}
                elif result.trial.setup_failed or result.trial.runs[0].exit_code in (126, 127):
                    self.stop = "baseline"
                else:
                    self.groundwork |= {"baseline"}
            case results.Plan():
                self.groundwork |= {"plan"}
            case results.Change(head=None) if task.kind == "implementer":
                self.stop = "question"
            case results.Change():
                self._changed(task, result.head)
            case results.Question():
                self.stop = "question"
            case results.Pushed():
                self._pushed(result.sha)
            case results.Opened():
                self.pull = result.pull
            case results.Readied():
                promise(task.saw == self.subject, "ready counts only for what it saw")
                self.stop = "ready"
            case results.Overtaken():
                self._found(result.head)
            case results.Conflicted():
                self.conflict = True
            case results.Gone():
                self._closed(result.what)

    def _failed(self, id, kind):
        task = self.tasks[id]
        task = replace(task, fault=kind, failures=task.failures + (kind != "limit"))
        self.tasks |= {id: task}
        self._count_attempts()

    def _count_attempts(self):
        for task in self.tasks.values():
            is_spent = task.fault == "permanent" or task.failures >= self.policy.attempts_max
            if task.fault and is_spent and task.saw == self.subject:
                self.stop = "fault"

    def _changed(self, task, head):
        if head:
            self.head, self.unsigned = head, self.unsigned or not self.policy.signs_commits
        if task.kind == "fixer":
            self.repairs, self.repairs_left = self.repairs + 1, self.repairs_left - 1
            self.request = "unpushed" if self.request and not self.is_pushed else None
        self.conflict = False
        self._void()

    def _pushed(self, sha):
        self.pushed, self.unsigned = sha, False
        self.request = None if self.request == "unpushed" else self.request

    def _found(self, head):
        """The branch takes the place of the head, and of whatever was not pushed."""
        self.head, self.pushed = head, head and head.sha
        self.conflict = self.unsigned = False
        self.request = "open" if self.request and head else None
        self._void()

    def _closed(self, what):
        if what != "issue" and self.pull:
            self.pull = replace(self.pull, closed=True)
        self.stop = None if self.rest else "closed"

    def _under(self, terms):
        if self.terms and terms.policy.test != self.policy.test:
            self._void()
            self.groundwork -= {"baseline"}
        self.terms = terms
        self._count_attempts()

    def _assigned(self, event):
        before, found = self.terms, event.found
        self._under(event)
        shown = found.head and found.head.sha
        is_unusable = found.bundle_expired or (self.unsigned and event.policy.signs_commits)
        if self.head and shown == self.head.sha:
            self._pushed(shown)
        elif shown != self.pushed or (self.head and is_unusable):
            self._found(found.head)
        self.pull = found.pull if found.head else None
        if self.is_pushed:
            self.conflict = found.conflict_sha is not None
        if before and not self.head and event.issue != before.issue:
            self.groundwork -= {"plan"}
        if before and not self.head and event.base_sha != before.base_sha:
            self.groundwork -= {"baseline"}
        self._hear(before, event)
        self._grant(event, is_first=before is None)
        self.rest = None

    def _hear(self, before, event):
        if before:
            said, rest = (*self.unheard, *event.remarks[len(before.remarks) :]), self.rest
        elif isinstance(event, ev.Recovered):
            is_known = event.bookmark and event.bookmark.last_heard
            said, rest = () if is_known else event.remarks, event.rested
        else:
            return
        self.unheard = said if self.head and not rest else ()
        is_about_code = any(remark.in_review or rest != "blocked" for remark in said)
        if self.head and rest and (is_about_code or (before and event.issue != before.issue)):
            self.request = "open"

    def _grant(self, event, is_first):
        allowance, is_recovery = event.policy.strikes - 1, isinstance(event, ev.Recovered)
        marked = event.bookmark.repairs if is_recovery and event.bookmark else 0
        self.repairs = max(self.repairs, event.found.repairs, marked)
        if is_recovery and event.rested is None:
            self.repairs_left = -self.repairs % max(1, allowance) if self.repairs else allowance
        else:
            self.repairs_left = allowance if is_first and not self.head else max(1, allowance)

    def _void(self):
        self.edition += 1
        self.seen, self.checks, self.judged = frozendict(), None, None
        self._drop_timers("checks-")

    # What the state machine made of it.

    def _decided(self, told, event):
        promise(event.reason, "a decision has a reason")
        promise(not self.rest or isinstance(event, ev.Sealed), "at rest it only seals")
        match event:
            case ev.StepRequested():
                self._name((event.step, event.attempt))
                self._requested(event)
            case ev.StepWithdrawn():
                promise(event.step in self.tasks, "only an open step is withdrawn")
                self._end(event.step)
            case ev.TimerSet():
                promise(event.wake_at_ms > told.at_ms, "a timer is set for later")
                self._name(event.timer)
                self.timers |= {event.timer}
            case ev.AllowanceGranted():
                promise(isinstance(told, ev.Assigned), "only an assignment grants repairs")
            case ev.RoundOpened():
                promise(event.sha == self.head.sha, "a round is about the head")
                promise(not (self.seen or self.judged), "no verdict is thrown away for nothing")
            case ev.RoundStruck():
                promise(self.is_heard and self.has_grounds, "a strike has all its grounds in hand")
                self._judged(told, "struck")
            case ev.RoundPassed():
                promise(self.is_fit and self.is_published, "only a fit commit passes")
                self._judged(told, "passed")
            case ev.Rested():
                self._rested(event)

    def _requested(self, event):
        promise(self.slot and not self.stop, "work needs a slot, and no cause to rest")
        if task := self.tasks.get(event.step):
            is_waiting = any(name.startswith(f"retry-{event.step}-") for name in self.timers)
            promise(task.fault and not is_waiting, "a step is tried again only after its back-off")
            self.tasks |= {event.step: replace(task, attempt=event.attempt, fault=None)}
            return
        kind = event.kind
        promise(all(t.kind != kind for t in self.tasks.values()), "a kind has one step at a time")
        promise(kind not in self.seen, "nobody is asked twice about one commit")
        if kind not in ("planner", "baseline"):
            needed = {"baseline", "plan"} if kind == "implementer" else {"baseline"}
            promise(needed <= self.groundwork, "work starts from a current plan and baseline")
        if kind == "fixer":
            promise(self.wants_repair, "a repair has a cause")
            promise(self.repairs_left > 0, "there are never more repairs than were granted")
        elif kind in ("planner", "implementer"):
            promise(self.head is None, "a head is never built again")
        elif kind == "challenger":
            is_due = self.findings and all(source in self.seen for source in PANEL)
            promise(is_due, "the challenger gets every finding at once")
        elif kind == "open":
            promise(self.is_pushed and not self.pull, "there is one pull request, of the branch")
        elif kind in ("scribe", "ready"):
            self._vouch()
        self.tasks |= {event.step: Task(kind, self.subject, event.attempt)}

    def _judged(self, told, outcome):
        promise(not isinstance(told, ev.StepFailed | ev.StepLost), "a fault is never a verdict")
        promise(not self.judged, "a round is judged once")
        self.judged = outcome
        self._drop_timers("checks-")

    def _rested(self, event):
        promise(event.next_action, "a rest names what a person can do")
        promise(not self.tasks, "no step is open at rest")
        promise((event.outcome == "ready-for-review") == (self.stop == "ready"), "ready is earned")
        is_outage = event.cause in ("fault", "baseline", "checks")
        promise((event.outcome == "blocked") == is_outage, "only an outage blocks")
        if self.stop:
            promise(event.cause == self.stop, f"it rests for the cause `{self.stop}`")
        elif event.cause == "checks":
            promise(self.is_heard and not self.judged, "only checks that are awaited block")
        elif self.slot:
            # With one strike, whether an assignment allows a repair depends on what it finds.
            is_spent = self.repairs_left == 0 or self.policy.strikes == 1
            promise(self.wants_repair and is_spent, "it gives up only when no repair is left")
        else:
            promise(event.cause in ("conflict", "closed"), "an assignment halts only on a conflict")
        if self.stop == "ready":
            self._vouch()
        self.rest, self.stop, self.slot, self.timers = event.outcome, None, False, frozenset()

    def _vouch(self):
        promise(self.is_fit, "ready needs four reviews and a green gate on this very commit")
        promise(self.is_published, "ready needs this very commit in an open pull request")
        promise(not self.wants_repair, "ready leaves no conflict and no writer's request unmet")

    def _name(self, name):
        promise(name not in self.names, "no attempt or timer takes the name of an earlier one")
        self.names |= {name}

    def _end(self, id):
        task = self.tasks[id]
        self.tasks = frozendict((key, each) for key, each in self.tasks.items() if key != id)
        self._drop_timers(f"retry-{id}-")
        return task

    def _drop_timers(self, prefix):
        if self.timers:
            self.timers = frozenset(name for name in self.timers if not name.startswith(prefix))
