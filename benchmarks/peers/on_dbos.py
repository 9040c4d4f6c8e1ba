"""DBOS on a PostgreSQL of its own, with synchronous commits: `on_dbos POSTGRES_BIN_FOLDER`."""

import asyncio
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager

from dbos import DBOS, SetWorkflowID

from benchmarks.peers import workload


@DBOS.step()
async def step(name: str, payload: str) -> str:
    return payload


@DBOS.workflow()
async def pipeline() -> int:
    done = 0
    for wave in workload.WAVES:
        done += len(await asyncio.gather(*(step(name, workload.PAYLOAD) for name in wave)))
    return done


async def run_one(number: int) -> None:
    with SetWorkflowID(str(number)):
        assert await pipeline() == workload.STEPS


@contextmanager
def postgres(programs: str, folder: str) -> Iterator[str]:
    port, user = workload.free_port(), "nobody" if os.geteuid() == 0 else None  # it refuses root
    if user:
        shutil.chown(folder, user)
    quietly = {
        "user": user,
        "cwd": folder,
        "stdout": subprocess.DEVNULL,
        "stderr": subprocess.STDOUT,
    }
    create = [f"{programs}/initdb", "-N", "-D", "pg", "-U", "bench", "-A", "trust", "-E", "UTF8"]
    subprocess.run(create, check=True, **quietly)
    serve = [f"{programs}/postgres", "-D", "pg", "-h", "127.0.0.1", "-p", str(port), "-k", folder]
    with subprocess.Popen(serve, **quietly) as server:
        try:
            workload.wait_for_port(port)
            time.sleep(0.5)  # it listens before it has started up
            yield f"postgresql://bench:unused@127.0.0.1:{port}/bench"
        finally:
            server.send_signal(signal.SIGINT)


async def bench(url: str) -> dict[str, float]:
    quiet = {"log_level": "ERROR", "run_admin_server": False, "enable_otlp": False}
    DBOS(config={"name": "bench", "system_database_url": url, **quiet})
    DBOS.launch()
    try:
        figures = await workload.measure(run_one)
        assert len(await DBOS.list_workflow_steps_async("1")) == workload.STEPS
        return figures
    finally:
        DBOS.destroy()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, postgres(sys.argv[1], folder) as url:
        workload.report(asyncio.run(bench(url)))
