"""`machinist action`: a run that rests on the label which started this GitHub Actions job."""

import os
from argparse import Namespace

import msgspec

from machinist_cli.actions import job
from machinist_cli.actions.archive import saving
from machinist_cli.actions.artifacts import newest_archive
from machinist_cli.commands.run import carry_out, conclude
from machinist_cli.home import Home
from machinist_cli.terminal import say
from machinist_cli.wiring import open_plant
from machinist_config.settings import Settings, Trigger
from machinist_events.bus import Bus
from machinist_events.faults import Fault, FaultError
from machinist_events.issue import IssueRef
from machinist_events.status import Status
from machinist_intake.admission import Request
from machinist_orchestrator.core.state import Run
from machinist_screening.markdown import render

_NEEDS_HUMAN = 3


async def main(arguments: Namespace) -> int:
    labelling, home = job.Labelling.of_this_job(), Home.find()
    trigger = labelling and _trigger(home.settings, labelling.label)
    if not (labelling and trigger):
        say("This event is not the approval label being added to an issue: nothing to do.")
        job.set_outputs({"outcome": "ignored"})
        return 0
    job.stop_commands()
    issue = labelling.issue
    try:
        async with home.bus(issue) as bus:
            await _restore(home, bus, issue)
            async with saving(bus, issue, home.path / "artifact"):
                run, unshown = await carry_out(home, Request(issue, trigger=trigger))
    except* FaultError as errors:
        job.set_outputs({"outcome": "failed"})
        job.summarise(render(t"### Machinist: failed\n\n{errors.exceptions[0]}"))
        raise
    _report(run, unshown)
    code = conclude(run, unshown)
    # A question is the work going as it should, once the issue shows it.
    return int(unshown is not None) if code == _NEEDS_HUMAN else code


def _trigger(settings: Settings, label: str) -> Trigger | None:
    """The workflow's own label needs no `[triggers]`, which may add `allow_bots` or more labels."""
    ours = Trigger(label=os.environ.get("MACHINIST_LABEL", "").strip() or Trigger().label)
    triggers = (*settings.triggers.github.values(), ours)
    return next((each for each in triggers if each.label.casefold() == label.casefold()), None)


async def _restore(home: Home, bus: Bus, issue: IssueRef) -> None:
    if (await bus.log.read(issue)).events:
        return
    async with open_plant(home, bus, "read") as plant:
        try:
            archive = await newest_archive(plant.github, issue, job.workflow_path())
        except FaultError as error:
            say(f"Going on without an earlier artifact: {error}")
            return
    if archive:
        await archive.restore(bus, issue)


def _report(run: Run, unshown: Fault | None) -> None:
    status = Status.of(run)
    job.set_outputs(
        {
            "outcome": run.phase,
            "pull-request": status.pull_request or "",
            "head-sha": status.pushed_sha or "",
            "status": msgspec.json.encode(status).decode(),
        }
    )
    facts = [render(t"- Issue: [{run.issue.title}]({status.issue:url})")]
    if run.pull:
        facts.append(render(t"- Pull request: [#{run.pull.number}]({run.pull.url:url})"))
    if status.pushed_sha:
        facts.append(render(t"- Head: {status.pushed_sha:code}"))
    facts.append(render(t"- Repairs: {status.repairs}\n- Tokens: {run.tokens_spent:,}"))
    if unshown:
        facts.append(render(t"- The issue does not show this yet. {unshown}"))
    job.summarise(
        render(
            t"### Machinist: {run.phase.replace('-', ' ')}{status.reason:prose}"
            t"**Next:** {status.next_action}\n\n{facts}"
        )
    )
