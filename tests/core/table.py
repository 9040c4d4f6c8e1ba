"""Plays the outside world to the state machine, and checks its promises after every input."""

from machinist_events import chain
from machinist_events import schema as ev
from machinist_events.faults import Fault
from machinist_events.issue import Found, Issue, PullRequest, Revision
from machinist_events.policy import Environment, Policy
from machinist_events.seal import SealKey
from machinist_events.steps import (
    REVIEWERS,
    Challenge,
    Change,
    CommandRun,
    Finding,
    Opened,
    Plan,
    Prose,
    Pushed,
    Readied,
    Review,
    Trial,
    Verdict,
)
from machinist_events.steps import Tested as Gated
from machinist_orchestrator.core.admit import accepts
from machinist_orchestrator.core.decide import decide, respond
from machinist_orchestrator.core.evolve import fold

KEY = SealKey.generate()
ISSUE = Issue(repository="acme/shop", number=1, url="u", clone_url="c", title="T", body="B")
PULL = PullRequest(2, "pull")
BASE = "b" * 40


def policy(**changes):
    return Policy(**{"environment": Environment(image="i"), "test": ("t",)} | changes)


def gated(exit_code=0, **more):
    return Gated(Trial(runs=(CommandRun(command="t", exit_code=exit_code),), **more))


def raised(by="reviewer.tests", severity="blocker"):
    return Review((Finding(id=by, raised_by=by, severity=severity, title="t", detail="d"),))


def ruled(verdict, id="reviewer.tests"):
    return Challenge((Verdict(id, verdict, "r"),))


class Table:
    def __init__(self, **changes):
        self.run, self.log, self.now_ms, self.policy = None, [], 0, policy(**changes)
        self.inputs_left = 200  # so that a mutant of the rules cannot keep a test going

    def tell(self, event):
        """The decisions that an input caused; None if it was not news."""
        self.inputs_left -= 1
        assert self.inputs_left > 0, "a scenario must end"
        if not accepts(self.run, event):
            return None
        (told, *decisions), self.run = respond(self.run, event, self.now_ms)
        self.log += [told, *decisions]
        if self.run:
            assert decide(self.run, self.now_ms + 1)[0] == [], "a restart must repeat no decision"
            assert not accepts(self.run, event), "a redelivery must change nothing"
        return decisions

    def reloaded(self):
        stored, tip, at_ms = b"", chain.Tip(), 0
        for event in self.log:
            line, tip = chain.extend(tip, [event], at_ms := event.at_ms or at_ms, KEY)
            stored += line
        return fold(None, chain.follow(chain.Tip(), stored)[0])

    def assign(self, kind=ev.Assigned, **changes):
        run = self.run
        head = Revision(run.pushed_sha, BASE) if run and run.pushed_sha else None
        fields = {
            "run_id": f"run_{len(self.log)}",
            "actor": "maintainer",
            "issue": ISSUE,
            "base_branch": "main",
            "base_sha": BASE,
            "policy": self.policy,
            "found": Found(head=head, pull=run and run.pull),
        }
        decisions = self.tell(kind(**fields | changes))
        self.tell(ev.SlotGranted())
        return decisions

    @property
    def working(self):
        return {step.kind for step in self.run.steps if step.status == "working"}

    def report(self, kind):
        [step] = [step for step in self.run.steps if step.kind == kind]
        return {"step": step.id, "attempt": step.attempt}

    def finish(self, kind, result=None):
        return self.tell(ev.StepSucceeded(**self.report(kind), result=result or self.usual(kind)))

    def fail(self, kind, fault="transient", pause_s=0):
        return self.tell(ev.StepFailed(**self.report(kind), fault=Fault(fault, "C", "R.", pause_s)))

    def wake(self):
        timer, self.now_ms = min(self.run.timers.items(), key=lambda item: item[1])
        return self.tell(ev.TimerFired(timer=timer))

    def play(self, until=None, **results):
        """Finish steps, as usual or with these results, until one of kind `until` is open."""
        while until not in self.working:
            if self.run.awaits_checks and self.run.round.checks is None:
                self.tell(ev.ChecksReported(sha=self.run.head.sha, checks=()))
            if not self.working or until in self.working:
                break
            kind = min(self.working)
            self.finish(kind, results.get(kind.removeprefix("reviewer.")))
        return self

    def usual(self, kind):
        if kind in REVIEWERS:
            return Review(())
        commit = Change("s", Revision(f"{len(self.log):040}", BASE, "bundle"))
        return {
            "planner": Plan("p", ("c",)),
            "implementer": commit,
            "fixer": commit,
            "challenger": ruled("confirmed"),
            "scribe": Prose("t", "b"),
            "baseline": gated(),
            "gate": gated(),
            "push": Pushed(self.run.revision.sha),
            "open": Opened(PULL),
            "ready": Readied(),
        }[kind]


def assigned(**changes):
    table = Table(**changes)
    table.assign()
    return table
