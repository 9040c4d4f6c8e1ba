"""Every command as a user calls it, on a small home and a large one. No server runs unless named.

`--help` is judged against a bare interpreter.
"""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator

from benchmarks.homes import HEAVY, LARGE, LONG, SMALL, Size, filled, job_of
from benchmarks.timing import MACHINIST, command, judge, side_by_side
from tests.managed.conftest import Site
from tests.scene import Scene

type Call = Callable[[], object]

_SERVERS = ("start --listen :0", "worker start", "serve intake --listen :0", "serve orchestrator")


def machinist(scene: Scene, *words: object, **variables: str) -> Call:
    return command(MACHINIST, *words, env=scene.env | variables)


def reading(scene: Scene, size: Size) -> Iterator[tuple[str, Call]]:
    export = scene.folder / "export.jsonl"
    export.write_text(scene.start("export", str(LONG)).exits(0).stdout)
    given = {"ISSUE": LONG, "JOB": job_of(size.statuses), "FILE": export}
    for line in (
        *("version", "status", "status --json", "status ISSUE", "status JOB"),
        *("export ISSUE", "replay ISSUE", "replay FILE --verify"),
    ):
        yield line, machinist(scene, *(given.get(word, word) for word in line.split()))
    yield "export --blobs", machinist(scene, "export", HEAVY, "--blobs", scene.folder / "blobs")


def working(scene: Scene, size: Size) -> Iterator[tuple[str, Call]]:
    """Each is called once, because it leaves another state behind."""
    clone, backup = scene.folder / "clone", scene.folder / "backup.tar.zst"
    subprocess.run(["git", "clone", "-q", scene.repo.git.path, clone], check=True)
    command("git", "-C", clone, "remote", "set-url", "origin", scene.repo.clone_url)()
    yield "backup", machinist(scene, "backup", backup)
    for words in (("restore", backup), ("rebuild",)):
        yield words[0], machinist(scene, *words, MACHINIST_HOME=f"{scene.folder}/new")
    yield "doctor", machinist(scene, "doctor", "--repo", clone)
    yield "init", machinist(scene, "init", "--repo", clone)
    yield "spec --yes", machinist(scene, "spec", "Greet the world.", "--yes", "--repo", clone)
    if size is SMALL:  # it makes a home of its own
        yield "demo", machinist(scene, "demo")
    yield "run", machinist(scene, "run", scene.issue.url)
    yield "run, once it is ready", machinist(scene, "run", scene.issue.url)
    for line in _SERVERS:
        yield from lifetime(scene, line)
    server = serving(scene, "start --no-worker --listen :0")
    queued = scene.repo.open_issue("Greet the moon", "Say hello.").url
    yield "submit", machinist(scene, "submit", queued)
    yield "cancel", machinist(scene, "cancel", queued)
    stop(server)


def lifetime(scene: Scene, line: str) -> Iterator[tuple[str, Call]]:
    name, started = line.removesuffix(" --listen :0"), []
    yield f"{name}, until it serves", lambda: started.append(serving(scene, line))
    yield f"{name}, to stop", lambda: stop(started[0])


def serving(scene: Scene, line: str) -> subprocess.Popen[bytes]:
    return scene.start(*line.split()).says("Serving").popen


def stop(server: subprocess.Popen[bytes]) -> None:
    server.terminate()
    server.wait()


def once(call: Call) -> float:
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def measure(size: Size) -> dict[str, float]:
    with filled(size) as scene:
        Site(scene).configure(every="1h", repositories=scene.repo.full_name)
        took_s = {name: side_by_side(call, times=3)[0] for name, call in reading(scene, size)}
        return took_s | {name: once(call) for name, call in working(scene, size)}


def main() -> bool:
    ours_s, bare_s = side_by_side(
        command(MACHINIST, "--help"), command(sys.executable, "-c", ""), times=30
    )
    small, large = measure(SMALL), measure(LARGE)
    print(f"{'ms':<52}{'small':>8}{'large':>8}")
    for name in small:
        cells = (f"{each[name] * 1000:8.0f}" for each in (small, large) if name in each)
        print(f"{name:<52}{''.join(cells)}")
    detail = f"{ours_s * 1000:.0f} ms and {bare_s * 1000:.0f} ms"
    return judge("--help over a bare interpreter", ours_s / bare_s, 5, detail)


if __name__ == "__main__":
    sys.exit(not main())
