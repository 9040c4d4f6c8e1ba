"""The real orchestrator and workers over real JetStream, with steps that the tests play."""

import asyncio
from contextlib import aclosing
from copy import replace

import pytest

from machinist_cli.follow import Follower
from machinist_cli.home import Home
from machinist_cli.wiring import running
from machinist_config.settings import Settings
from machinist_events import schema as ev
from machinist_events.faults import FaultError
from machinist_events.issue import Remark
from machinist_events.leadership import lead
from machinist_events.log import MESSAGE_BYTES_MAX
from machinist_events.status import Status
from machinist_events.steps import Question
from machinist_events.story import Step
from machinist_events.usage import Tokens
from machinist_events.worker import Crew
from machinist_orchestrator.files import File
from machinist_orchestrator.service import Orchestrator
from tests.bus.test_groups import PLANNED, TESTED
from tests.core.table import ISSUE, KEY, assigned, gated, policy

ASSIGNED = assigned().log[0]


def orchestrator(bus):
    return Orchestrator(bus, KEY, lease_s=0.6).serve()


def runner(bus, perform):
    return Crew(bus, "agent-runner", perform, str.upper, slots=2, lease_s=0.6).serve()


async def at_rest(bus):
    follower = Follower(bus, ISSUE.ref)

    async def rest():
        return follower.run and follower.run.rest

    async with follower.live():
        return await follower.until(rest)


async def logged(bus, kind):
    return [event for event in (await bus.log.read(ISSUE.ref)).events if isinstance(event, kind)]


async def test_a_step_longer_than_its_lease_runs_once_and_counts_once(bus):
    orders = []

    async def perform(order):
        orders.append(order)
        await asyncio.sleep(2)
        return Question("?")

    async with running(orchestrator(bus), runner(bus, perform), runner(bus, perform)):
        await bus.desk.tell("intake", ISSUE.ref, ASSIGNED)
        await at_rest(bus)
        [result] = await logged(bus, ev.StepSucceeded)
        await bus.desk.tell("agent-runner", ISSUE.ref, result)
    assert (len(orders), await logged(bus, ev.Report)) == (1, [result])


async def test_a_result_too_large_for_the_log_blocks_at_once_and_says_so(bus):
    async def perform(order):
        order.provenance.tokens = Tokens(input=7)
        return Question("?" * MESSAGE_BYTES_MAX)

    async with running(orchestrator(bus), runner(bus, perform)):
        await bus.desk.tell("intake", ISSUE.ref, ASSIGNED)
        assert "over the limit of 1,000,000" in (await at_rest(bus)).reason
    [failed] = await logged(bus, ev.Report)
    assert (failed.fault.kind, failed.provenance.tokens.total) == ("permanent", 7)


async def say_attempt(order):
    return Question(f"attempt {order.step.attempt}")


async def test_another_worker_takes_over_from_one_that_died(bus):
    async with running(orchestrator(bus)):
        await bus.desk.tell("intake", ISSUE.ref, ASSIGNED)
        await anext(bus.queue.leases("agent-runner"))  # taken, and never renewed
        async with running(runner(bus, say_attempt)):
            assert "attempt 2" in (await at_rest(bus)).reason
    assert len(await logged(bus, ev.StepLost)) == 1


async def test_workers_that_keep_dying_block_the_issue(bus):
    async with running(orchestrator(bus)):
        await bus.desk.tell("intake", ISSUE.ref, replace(ASSIGNED, policy=policy(attempts_max=1)))
        await anext(bus.queue.leases("agent-runner"))
        async with running(runner(bus, say_attempt)):
            assert (await at_rest(bus)).outcome == "blocked"


async def test_a_worker_that_is_stopped_hands_its_step_back_at_no_cost(bus):
    taken = asyncio.Event()

    async def hang(_):
        taken.set()
        await asyncio.Event().wait()

    async with running(orchestrator(bus)):
        await bus.desk.tell("intake", ISSUE.ref, ASSIGNED)
        async with running(runner(bus, hang)):
            await taken.wait()
        async with running(runner(bus, say_attempt)):
            assert "attempt 1" in (await at_rest(bus)).reason


async def test_a_restart_keeps_the_timers_and_grants_no_new_attempts(bus):
    failed = asyncio.Queue()

    async def fail(order):
        failed.put_nowait(order.step.attempt)
        raise RuntimeError("a bug")

    async with running(runner(bus, fail)):
        async with running(orchestrator(bus)):
            await bus.desk.tell("intake", ISSUE.ref, ASSIGNED)
            assert [await failed.get(), await failed.get()] == [1, 2]
        async with running(orchestrator(bus)):
            rest = await at_rest(bus)
    assert (rest.outcome, failed.qsize()) == ("blocked", 1)
    assert "A BUG" in rest.reason, "a fault's text is scrubbed before it is logged"


async def test_the_sweep_refills_a_lost_queue_and_a_cancelled_step_is_stopped(bus):
    started, stopped = asyncio.Event(), asyncio.Event()

    async def hang(_):
        started.set()
        try:
            await asyncio.Event().wait()
        finally:
            stopped.set()

    async with running(orchestrator(bus)):
        await bus.desk.tell("intake", ISSUE.ref, ASSIGNED)
    await bus.queue.clear()
    async with running(orchestrator(bus), runner(bus, hang)):
        await started.wait()
        await bus.desk.tell("intake", ISSUE.ref, ev.Cancelled(actor="maintainer"))
        await stopped.wait()
    assert await logged(bus, ev.Report) == []


async def test_a_runner_cannot_report_for_the_gate(bus):
    async with running(orchestrator(bus)):
        await bus.desk.tell("intake", ISSUE.ref, ASSIGNED)
        forged = ev.StepSucceeded(step="2-baseline", attempt=1, result=gated())
        with pytest.raises(FaultError, match="may not report"):
            await bus.desk.tell("agent-runner", ISSUE.ref, forged)
        await bus.desk.tell("gate", ISSUE.ref, forged)
    assert len(await logged(bus, ev.Report)) == 1


async def test_progress_reaches_the_board_and_is_announced(bus):
    seqs = asyncio.Queue()

    def hear(_, activity):
        if activity.is_listed:
            seqs.put_nowait(activity.seq)

    async with running(orchestrator(bus)), bus.listening(hear):
        await bus.desk.tell("intake", ISSUE.ref, ASSIGNED)
        await bus.desk.tell("agent-runner", ISSUE.ref, PLANNED)
        await bus.desk.tell("gate", ISSUE.ref, TESTED)
        last = (await bus.log.read(ISSUE.ref)).end.tip.seq
        while await seqs.get() != last:
            pass
        assert (await bus.statuses.get(ISSUE.ref)).label == "machinist:building"


async def test_of_resting_jobs_an_orchestrator_hears_but_keeps_nothing(tmp_path):
    working = Status.of(assigned().run)
    job, heard = replace(working, job="job_1"), []
    statuses = [job, replace(job, label="machinist:blocked"), working]
    async with Home(tmp_path, Settings()).bus(None) as bus:
        bus.jobs.observers.append(lambda _, status: heard.append(status))
        for status, kept in zip(statuses, ({ISSUE.ref: job}, {}, {}), strict=True):
            await bus.statuses.put(ISSUE.ref, status)
            assert await bus.unfinished() == bus.jobs.values == kept
    assert heard == statuses


async def test_a_story_too_long_for_one_message_still_arrives(bus):
    async with running(orchestrator(bus)):
        for id in "abc":
            remark = Remark(id=id, author="maintainer", body=id * 600_000)
            await bus.desk.tell(
                "intake", ISSUE.ref, replace(ASSIGNED, run_id=id, remarks=(remark,))
            )
            await bus.desk.tell("intake", ISSUE.ref, ev.Cancelled(actor="maintainer"))
        story = await bus.desk.recall("intake", ISSUE.ref)
    assert [len(remark.body) for remark in story.remarks] == [600_000] * 3


async def test_one_holder_leads_and_a_standby_takes_over(bus):
    leaders = asyncio.Queue()

    def duty(name):
        async def work():
            leaders.put_nowait(name)
            await asyncio.Event().wait()

        return lead(bus, "duty", work)

    first = asyncio.create_task(duty("first"))
    assert await leaders.get() == "first"
    async with running(duty("second")):
        await asyncio.sleep(2)
        assert leaders.empty()
        first.cancel()
        assert await leaders.get() == "second"


async def test_the_sweep_finds_work_that_a_crash_kept_off_the_board(tmp_path):
    async with Home(tmp_path, Settings()).bus(None) as bus:
        await File(bus, ISSUE.ref).record(replace(ASSIGNED, job="job_1"), KEY, None)
        async with running(orchestrator(bus), runner(bus, say_attempt)):
            assert (await at_rest(bus)).cause == "question"


async def test_a_slot_whose_polls_piled_up_lets_no_step_expire(bus):
    async def poll_is_open(count):
        while await bus.queue.idle_slots("gate") != count:
            await asyncio.sleep(0.01)

    async def queue(id):
        await bus.queue.put(ISSUE.ref, Step(id=id, kind="gate", attempt=1), ASSIGNED.run_id)

    await bus.queue.provide(lease_s=1)
    polls = await bus.client.subscribe("$JS.API.CONSUMER.MSG.NEXT.>")
    async with (
        aclosing(bus.queue.leases("gate")) as busy,
        aclosing(bus.queue.leases("gate")) as idle,
    ):
        taking = asyncio.ensure_future(anext(busy))
        poll = await polls.next_msg()
        await bus.client.publish(poll.subject, b'{"batch":1}', f"{poll.reply}0")
        await poll_is_open(2)
        await queue("1-gate")
        await (await taking).release()
        await queue("2-gate")
        await poll_is_open(0)
        taking = asyncio.ensure_future(anext(idle))
        while not (await asyncio.wait([taking], timeout=0.1))[0]:
            await queue("2-gate")  # as the sweep does
        assert (taking.result().ticket.step, taking.result().expired_before) == ("2-gate", False)


async def test_other_orchestrators_hear_of_a_report_before_its_status_is_written(bus):
    heard = asyncio.Queue()
    async with running(orchestrator(bus)):
        await bus.desk.tell("intake", ISSUE.ref, ASSIGNED)
        async with bus.listening(lambda _, activity: heard.put_nowait(activity)):
            await bus.desk.tell("agent-runner", ISSUE.ref, PLANNED)
            await bus.client.flush()
            await asyncio.sleep(0)
            seqs = [heard.get_nowait().seq for _ in range(heard.qsize())]
    assert (await logged(bus, ev.StepSucceeded))[0].seq in seqs
