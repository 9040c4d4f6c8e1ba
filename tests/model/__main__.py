"""Checks every state of the state machine within the bounds, and prints what it covered."""

import sys
import time
from argparse import ArgumentParser

from tests.model.diagram import PAGE, redrawn
from tests.model.paths import CounterexampleError, wander
from tests.model.scopes import DEEP, DEEP_PATHS, EVERY_POLICY, QUICK, QUICK_PATHS
from tests.model.search import Search


def cover(scopes, paths):
    """Returns every change of phase that was seen."""
    totals, arrows = (0, 0, 0), set()
    print(f"{'states':>9} {'transitions':>11} {'twins':>7}  bounds")
    for scope in scopes:
        search = Search(scope).run()
        counts = search.states, search.transitions, search.twins_compared
        _print_row(*counts, scope)
        totals, arrows = tuple(map(sum, zip(totals, counts, strict=True))), arrows | search.arrows
    _print_row(*totals, "in all; a state counts once for each row that reaches it")
    commits = sum(wander(EVERY_POLICY, seed).ledger.commits for seed in range(paths))
    print(f"Beyond the bounds: {paths:,} seeded paths with {commits:,} transitions.")
    return arrows


def _print_row(states, transitions, twins, bounds):
    print(f"{states:9,} {transitions:11,} {twins:7,}  {bounds}", flush=True)


def main():
    parser = ArgumentParser(prog="python -m tests.model", description=__doc__)
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--deep", action="store_true", help="take minutes, under wider bounds")
    mode.add_argument("--draw", action="store_true", help=f"redraw the diagram in {PAGE.name}")
    args = parser.parse_args()
    try:
        arrows = cover(DEEP, DEEP_PATHS) if args.deep else cover(QUICK, QUICK_PATHS)
    except CounterexampleError as error:
        return str(error)
    print(f"Every promise holds. It took {time.process_time():.0f} CPU-seconds.")
    page = PAGE.read_text()
    if args.draw:
        PAGE.write_text(redrawn(page, arrows))
    elif not args.deep and redrawn(page, arrows) != page:
        return f"The diagram in {PAGE.name} is stale. Use --draw."
    return None


sys.exit(main())
