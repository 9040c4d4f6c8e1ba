"""From a webhook to ready when an agent or a test makes a great deal, in each local sandbox."""

from benchmarks.server import AGENT, Bench, serving
from benchmarks.timing import side_by_side
from tests.sandbox.fixtures import is_present

TIMES = 3
_LINES = """awk 'BEGIN {{ srand(); for (n = 0; n < {}; n++) print "value_" n " = " rand() }}'"""
WORK = {
    "A change of one line": "true",
    "A change of 3,000 files and 14 MB": f"{_LINES.format(600_000)} | split -l 200 -d -a 4 - part_",
    "A transcript of 40 MB": _LINES.format(1_700_000),
    "Tests that print 40 MB": f"cat >> check.sh <<'END'\n{_LINES.format(1_700_000)}\nEND",
}


def measure(bench: Bench) -> None:
    for what, work in WORK.items():
        script = f"{AGENT}[ $MACHINIST_ROLE = implementer ] || exit 0\n{work}\n"
        (bench.scene.folder / "agent").write_text(script)
        [took_s] = side_by_side(bench.through_machinist, times=TIMES)
        print(f"{bench.scene.kind:<12}{what:<40}{took_s:7.2f} s", flush=True)


def main() -> None:
    for kind in filter(is_present, ("bubblewrap", "docker")):
        with serving(kind=kind) as bench:
            measure(bench)


if __name__ == "__main__":
    main()
