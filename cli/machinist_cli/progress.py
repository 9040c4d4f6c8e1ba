"""Live progress: a line for each thing that happens and, on a terminal, a row per open step."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext

from rich.console import Console, RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from machinist_cli.terminal import say
from machinist_events import schema as ev
from machinist_events import steps
from machinist_events.story import Story
from machinist_events.timeline import headline
from machinist_screening.text import one_line

type _Line = tuple[str, str, str]  # who, what, and its style

_WHO_WIDTH = 20
_STYLES: dict[type, str] = {ev.RoundStruck: "red", ev.RoundPassed: "green", ev.TimerSet: "yellow"}


class Progress:
    def __init__(self, console: Console, story: Story | None) -> None:
        self._console = console
        self._story = story
        self._since = time.monotonic()
        self._started: dict[str, float] = {}
        self._activity: dict[str, str] = {}
        self._spinner = Spinner("dots", style="cyan")

    def saw(self, event: ev.Event, before: Story | None, after: Story | None) -> None:
        self._story = after
        if isinstance(event, ev.StepRequested):
            self._started[event.step], self._activity[event.step] = time.monotonic(), ""
            if self._console.is_terminal:
                return  # its row says as much
        for who, what, style in _lines(event, before):
            cells = (
                Text(_clock(self._since), "dim"),
                Text(who, "bold"),
                Text(one_line(what, 500), style),
            )
            if self._console.is_terminal:
                self._console.print(_grid([cells], wrap=True))
            else:
                say(f"{cells[0]}  {who:<{_WHO_WIDTH}}  {cells[2]}")

    def heard(self, step: str, activity: str) -> None:
        self._activity[step] = one_line(activity)

    def __rich__(self) -> Table:
        rows = []
        for step in self._story.steps if self._story else ():
            doing = self._activity.get(step.id, "") if step.status == "working" else "waiting"
            taken = _clock(self._started.get(step.id, self._since))
            rows.append((self._spinner, Text(step.kind, "cyan"), Text(f"{taken} {doing}", "dim")))
        return _grid(rows, wrap=False)


def _grid(rows: Iterable[Sequence[RenderableType]], *, wrap: bool) -> Table:
    table = Table.grid(padding=(0, 2, 0, 0), expand=True)
    table.add_column(width=5)
    table.add_column(width=_WHO_WIDTH)
    table.add_column(ratio=1, no_wrap=not wrap, overflow="fold" if wrap else "ellipsis")
    for row in rows:
        table.add_row(*row)
    return table


@contextmanager
def showing(story: Story | None) -> Iterator[Progress]:
    console = Console(stderr=True, highlight=False)
    progress = Progress(console, story)
    with Live(progress, console=console, transient=True) if console.is_terminal else nullcontext():
        yield progress


def _clock(since: float) -> str:
    return "{:02}:{:02}".format(*divmod(int(time.monotonic() - since), 60))


def _lines(event: ev.Event, before: Story | None) -> Iterator[_Line]:
    match event:
        case ev.StepSucceeded() if before:
            kind = next(step.kind for step in before.steps if step.id == event.step)
            yield from ((kind, what, style) for what, style in _result(event.result, before))
            refused = event.provenance.refused_hosts.items() if event.provenance else ()
            yield from (
                (kind, f"was refused {h}; `{key}` would allow it", "") for h, key in refused
            )
        case ev.StepRequested():
            yield event.kind, "started" if event.attempt == 1 else "started again", "dim"
        case ev.StepWithdrawn():
            yield event.kind, f"stopped. {event.reason}", "dim"
        case ev.Rested() | ev.AllowanceGranted():
            pass  # the outcome is printed at the end
        case ev.Decided() if headline(event):
            yield "orchestrator", event.reason, _STYLES.get(type(event), "")
        case _ if text := headline(event):
            yield "intake", text, ""


def _result(result: steps.Result, story: Story) -> Iterator[tuple[str, str]]:
    match result:
        case steps.Plan():
            yield f"planned; acceptance criteria: {len(result.acceptance_criteria)}", ""
        case steps.Question():
            yield "has a question", "yellow"
        case steps.Change(summary, head):
            yield f"{head.sha[:7] if head else 'changed nothing'}: {summary}", ""
        case steps.Review(findings):
            yield from ((f"{each.severity}: {each.title}", "yellow") for each in findings)
            if not findings:
                yield "no findings", "green"
        case steps.Challenge(verdicts):
            for each in verdicts:
                style = "red" if each.verdict == "confirmed" else "green"
                yield f"{each.verdict}: {each.reason}", style
        case steps.Tested():
            for run in result.trial.runs:
                yield (
                    (f"passed: {run.command}", "green")
                    if run.passed
                    else (f"failed: {run.command}", "red")
                )
            yield from ((f"{each.severity}: {each.title}", "yellow") for each in result.findings)
        case steps.Prose(title):
            yield title, ""
        case steps.Pushed(sha):
            yield f"{sha[:7]} to {story.issue.branch}", ""
        case steps.Opened(pull):
            yield pull.url, ""
        case steps.Readied():
            yield "marked ready for review", "green"
        case steps.Overtaken(head):
            yield f"somebody pushed {head.sha[:7]}", "yellow"
        case steps.Conflicted():
            yield f"the head conflicts with {story.base_branch}", "yellow"
        case steps.Gone(what):
            yield f"the {what} is gone", "yellow"
