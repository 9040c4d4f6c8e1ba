"""What 50,000 files add to a clean run, beside a plain clone of them from the same server.

The first run on a repository finds no mirror and no cache entry. Each timing begins only once the
server has removed the last one's trees.
"""

import base64
import shutil
import sys
from functools import partial

from benchmarks.server import AGENT, Bench, serving
from benchmarks.timing import command, judge, side_by_side

FILES = 50_000
TIMES = 3
# Transcripts are stored under their hash, so those of one checkout have one name.
TELL_CHECKOUT = "stat -c '%d %i %z' .\n"


def commit_of(count: int) -> bytes:
    """For `git fast-import`: modules of about a kilobyte, 25 in a folder, all under `src`."""
    parts = ["commit refs/heads/main\ncommitter bench <> 0 +0000\ndata 0\nfrom refs/heads/main^0\n"]
    for n in range(count):
        text = "".join(f"def f{n}_{k}(x):\n    return x * {n * k % 9973}\n" for k in range(30))
        parts.append(f"M 100644 inline src/{n // 1000}/{n // 25}/{n}.py\ndata {len(text)}\n{text}")
    return "".join(parts).encode()


def new_repository(bench: Bench, commit: bytes) -> None:
    bench.scene.repository()
    repository = bench.scene.repo
    with repository.world.lock:
        repository.git.output("fast-import", "--quiet", stdin=commit)
        repository.follow_git()


def clone(bench: Bench) -> None:
    scene = bench.scene
    login = base64.b64encode(f"x-access-token:{scene.github.token}".encode()).decode()
    header = f"http.extraHeader=Authorization: Basic {login}"
    command("git", "-c", header, "clone", "-q", scene.repo.clone_url, scene.folder / "clone")()


def reviewers_checkouts(bench: Bench) -> int:
    reviews = [e for e in bench.scene.events("step.succeeded") if "reviewer" in e["step"]]
    assert len(reviews) == 4
    return len({review["provenance"]["transcript"] for review in reviews})


def measure(bench: Bench) -> bool:
    (bench.scene.folder / "agent").write_text(AGENT + TELL_CHECKOUT)
    turn = {}
    for size, commit in [("tiny", commit_of(1)), ("large", commit_of(FILES))]:
        turn[f"make {size}"] = partial(new_repository, bench, commit)
        for run in (f"first {size}", f"next {size}"):
            turn |= {run: bench.through_machinist, f"after {run}": bench.settle}
    turn["clone"] = partial(clone, bench)
    turn["after clone"] = partial(shutil.rmtree, bench.scene.folder / "clone")
    took_s = dict(zip(turn, side_by_side(*turn.values(), times=TIMES), strict=True))
    verdicts = [judge("Checkouts for four reviewers", reviewers_checkouts(bench), 1)]
    for run in ("first", "next"):
        added_s, clone_s = took_s[f"{run} large"] - took_s[f"{run} tiny"], took_s["clone"]
        detail = f"{added_s:.1f} s and {clone_s:.1f} s"
        what = f"Checkouts of the {run} run, over a plain clone"
        verdicts.append(judge(what, added_s / clone_s, 2, detail))
    return all(verdicts)


def main() -> bool:
    with serving("acme/*") as bench:
        return measure(bench)


if __name__ == "__main__":
    sys.exit(not main())
