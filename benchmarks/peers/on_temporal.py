"""Temporal's development server on a synced SQLite file: `on_temporal PROGRAM [local]`.

Its rate limits are raised and its workflow sandbox is off, both in its favour.
"""

import asyncio
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator
from datetime import timedelta

from temporalio import activity, workflow
from temporalio.client import Client, WorkflowHistory
from temporalio.worker import Replayer, UnsandboxedWorkflowRunner, Worker

from benchmarks.peers import workload

_RATES = (
    "frontend.rps",
    "frontend.namespaceRPS",
    "history.rps",
    "matching.rps",
    "history.transferProcessorMaxPollRPS",  # or each hop waits up to 50 ms
)


@activity.defn
async def step(name: str, payload: str) -> str:
    return payload


@workflow.defn
class Pipeline:
    @workflow.run
    async def run(self, local: bool) -> int:
        execute = workflow.execute_local_activity if local else workflow.execute_activity
        limit, done = timedelta(minutes=5), 0
        for wave in workload.WAVES:
            steps = (
                execute(step, args=[name, workload.PAYLOAD], start_to_close_timeout=limit)
                for name in wave
            )
            done += len(await asyncio.gather(*steps))
        return done


async def bench(port: int, local: bool) -> dict[str, float]:
    client, runner = await Client.connect(f"127.0.0.1:{port}"), UnsandboxedWorkflowRunner()
    await asyncio.sleep(1.5)  # for the default namespace to register

    async def run_one(number: int) -> None:
        done = await client.execute_workflow(
            Pipeline.run, local, id=str(number), task_queue="q", task_timeout=timedelta(minutes=2)
        )
        assert done == workload.STEPS

    async with Worker(
        client,
        task_queue="q",
        workflows=[Pipeline],
        activities=[step],
        workflow_runner=runner,
        max_concurrent_activities=workload.SLOTS,
        max_concurrent_local_activities=workload.SLOTS,
    ):
        figures = await workload.measure(run_one)
    histories = [
        await client.get_workflow_handle(str(number + 1)).fetch_history()
        for number in range(workload.HISTORIES)
    ]

    async def feed() -> AsyncIterator[WorkflowHistory]:
        for history in histories:
            yield history

    replayer = Replayer(workflows=[Pipeline], workflow_runner=runner)
    await replayer.replay_workflow(histories[0])  # a warm-up
    started = time.perf_counter()
    await replayer.replay_workflows(feed())
    return figures | {"replays_per_s": len(histories) / (time.perf_counter() - started)}


def main() -> None:
    port = workload.free_port()
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.argv[1], "server", "start-dev", "--headless", "--ip=127.0.0.1"]
        command += [f"--port={port}", f"--db-filename={folder}/db", "--log-level=error"]
        command += ["--sqlite-pragma=journal_mode=WAL", "--sqlite-pragma=synchronous=FULL"]
        command += [f"--dynamic-config-value={rate}=100000" for rate in _RATES]
        env = os.environ | {"TEMPORAL_VERSION_CHECK_DISABLED": "1"}
        with subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL) as server:
            try:
                workload.wait_for_port(port)
                workload.report(asyncio.run(bench(port, "local" in sys.argv[2:])))
            finally:
                server.kill()


if __name__ == "__main__":
    main()
