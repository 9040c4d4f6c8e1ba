"""Start-up, and the commands that read a log, on a short history and a very long one."""

import asyncio
import os
import sys
import tempfile
from pathlib import Path

from benchmarks.timing import MACHINIST, command, judge, side_by_side
from machinist_cli.home import Home
from machinist_config.settings import Settings
from machinist_events.issue import Remark
from machinist_events.log import Position
from tests.audit.logs import stored
from tests.core.table import ISSUE, assigned, raised

LONG_ASSIGNMENTS = 100


def history(assignments: int) -> bytes:
    """Each assignment brings a remark, a finding and a repair."""
    table = assigned().play()
    table.inputs_left = 100 * assignments
    for number in range(1, assignments):
        table.assign(remarks=(Remark(id=str(number), author="maintainer", body="More. " * 100),))
        table.finish("fixer")
        table.play(until="fixer", tests=raised()).play()
    return stored(table)


async def time_reading(folder: Path, assignments: int) -> None:
    (file := folder / "export.jsonl").write_bytes(data := history(assignments))
    env, issue = os.environ | {"MACHINIST_HOME": str(folder)}, str(ISSUE.ref)
    calls = {
        "status": ("status", issue),
        "export": ("export", issue),
        "replay": ("replay", file),
        "replay --verify": ("replay", file, "--verify"),
        "rebuild": ("rebuild",),
        "backup": ("backup", "-"),
    }
    async with Home(folder, Settings()).bus(None) as bus:
        await bus.log.restore(ISSUE.ref, Position(), data)
    took_s = side_by_side(
        *(command(MACHINIST, *words, env=env) for words in calls.values()), times=3
    )
    cells = (f"{name} {each * 1000:.0f} ms" for name, each in zip(calls, took_s, strict=True))
    print(f"{len(data.splitlines()):>6} events:", ", ".join(cells))


def main() -> bool:
    ours_s, bare_s = side_by_side(
        command(MACHINIST, "--help"), command(sys.executable, "-c", ""), times=30
    )
    detail = f"{ours_s * 1000:.0f} ms and {bare_s * 1000:.0f} ms"
    is_met = judge("--help over a bare interpreter", ours_s / bare_s, 5, detail)
    for assignments in (1, LONG_ASSIGNMENTS):
        with tempfile.TemporaryDirectory() as folder:
            asyncio.run(time_reading(Path(folder), assignments))
    return is_met


if __name__ == "__main__":
    sys.exit(not main())
