"""Whether the checks notice a wrong state machine. Each mutant meets the cheapest ones first."""

import multiprocessing
import signal
import sys
import time
import tomllib
from argparse import ArgumentParser
from collections import ChainMap, Counter
from importlib import import_module
from itertools import product
from pathlib import Path
from pkgutil import iter_modules
from tempfile import TemporaryDirectory

from tests import core
from tests.model.mutants import mutants

# These import the state machine, which must wait until the mutant is in its place.
lazy from tests.model.paths import wander
lazy from tests.model.scopes import EVERY_POLICY, QUICK, QUICK_PATHS
lazy from tests.model.search import Search

EQUIVALENT = {
    name: group["why"]
    for group in tomllib.loads(Path(__file__).with_name("equivalent.toml").read_text())["group"]
    for name in group["mutants"]
}


def _search(scopes):
    for scope in scopes:
        Search(scope).run()


def _scenarios():
    """The tests of tests/core, called directly: starting pytest would cost ten times as much."""
    for found in iter_modules(core.__path__, f"{core.__name__}."):
        for name, test in vars(import_module(found.name)).items():
            if name.startswith("test_"):
                for case in product(*map(_cases, getattr(test, "pytestmark", ()))):
                    test(**ChainMap(*case))


def _cases(mark):
    names, rows = mark.args
    if isinstance(names, str):
        return [{names: value} for value in rows]
    return [dict(zip(names, row, strict=True)) for row in rows]


# Each with the CPU-seconds after which it is taken never to end: ten times what it needs, or more.
_CHECKS = {
    "scenarios": (_scenarios, 3),
    "exhaustive check": (lambda: _search(QUICK[:1]), 20),
    "long paths": (lambda: [wander(EVERY_POLICY, seed) for seed in range(QUICK_PATHS)], 20),
    "wider exhaustive check": (lambda: _search(QUICK[1:]), 120),
}
_EXIT_CODES = {name: code for code, name in enumerate(_CHECKS, 10)}
_FATES = {0: "survived", -signal.SIGPROF: "killed for never ending"} | {
    code: f"killed by the {name}" for name, code in _EXIT_CODES.items()
}


def _face(mutant, checks):
    for name in checks:
        check, cpu_s_max = _CHECKS[name]
        signal.setitimer(signal.ITIMER_PROF, cpu_s_max)
        try:
            if mutant and name == checks[0]:
                mutant.install()
            check()
        except Exception:
            sys.exit(_EXIT_CODES[name])


def fate_of(mutant, checks):
    if mutant and mutant.name in EQUIVALENT:
        checks = checks[:2]  # enough to refute a careless claim, at a tenth of the cost
    process = multiprocessing.get_context("fork").Process(target=_face, args=(mutant, checks))
    process.start()
    process.join()
    return _FATES.get(process.exitcode, f"broke with exit code {process.exitcode}")


def main():
    parser = ArgumentParser(prog="python -m tests.model.mutation", description=__doc__)
    parser.add_argument("texts", nargs="*", help="try only the mutants whose names hold one")
    parser.add_argument("--by", nargs="+", choices=_CHECKS, default=list(_CHECKS))
    args = parser.parse_args()
    for shared in ("pytest", "machinist_events.chain"):
        import_module(shared)  # once, and not once for each mutant
    chosen = [each for each in mutants() if any(text in each.name for text in args.texts or [""])]
    if not chosen:
        return "No mutant's name holds any of those texts."
    with TemporaryDirectory() as cache:
        # The run with no mutant compiles the checks for all the others. A mutant is never cached.
        sys.pycache_prefix, sys.dont_write_bytecode = cache, False
        if fate_of(None, args.by) != "survived":
            return "The checks fail with no mutant. Mend that first."
        return _try_each(chosen, args.by, is_verbose=bool(args.texts))


def _try_each(chosen, checks, is_verbose):
    started, fates, faults = time.monotonic(), Counter(), 0
    for mutant in chosen:
        fate, is_equivalent = fate_of(mutant, checks), mutant.name in EQUIVALENT
        is_due = fate == "survived" if is_equivalent else fate.startswith("killed")
        fates["equivalent" if is_equivalent and is_due else fate] += 1
        faults += not is_due
        if is_verbose or not is_due:
            print(f"{fate}{', listed as equivalent' * is_equivalent}: {mutant.name}", flush=True)
    tally = ", ".join(f"{count} {fate}" for fate, count in fates.most_common())
    print(f"{len(chosen)} mutants in {time.monotonic() - started:.0f} s: {tally}")
    return int(faults > 0)


if __name__ == "__main__":
    sys.exit(main())
