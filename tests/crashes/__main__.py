"""python -m tests.crashes [--runs N] [--seed S]"""

import argparse
import shutil
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from machinist_testkit.github.fake import FakeGitHub
from tests.crashes.campaign import Campaign
from tests.scene import Scene


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.crashes")
    parser.add_argument("--runs", type=int, default=20, help="how many issues (default: 20)")
    parser.add_argument("--seed", type=int, default=0, help="for the kills (default: 0)")
    arguments = parser.parse_args()
    runs, seed = arguments.runs, arguments.seed
    if runs < 1:
        parser.error("--runs must be 1 or more")
    folder, started = Path(tempfile.mkdtemp(prefix="machinist-crashes-")), time.monotonic()

    def report(ended):
        print(f"{ended} of {runs} after {time.monotonic() - started:.0f} s", file=sys.stderr)

    with FakeGitHub() as github, closing(Scene(github, folder, "bubblewrap")) as scene:
        campaign = Campaign(scene, runs, seed, report=report).wage()
    print(f"{runs:,} runs with seed {seed}: {len(campaign.breaches)} breaches")
    print(*(f"{n:>8,}  {name}" for name, n in sorted(campaign.totals.items())), sep="\n")
    if campaign.breaches:
        print(*campaign.breaches, f"The home and each process's output are in {folder}", sep="\n")
        return 1
    shutil.rmtree(folder, ignore_errors=True)
    return 0


if __name__ == "__main__":
    sys.exit(main())
