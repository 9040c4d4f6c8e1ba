"""Every HTTP route of a running server, on a small home and a large one.

Beside each time is the longest that `/healthz` waited meanwhile: what the route costs all others.
"""

import json
import re
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import httpx
import psutil

from benchmarks.homes import HEAVY, LARGE, LONG, SMALL, Size, filled, job_of
from benchmarks.timing import side_by_side
from machinist_intake.console.rendering import path_of
from tests.managed.conftest import Site
from tests.scene import wait_for

type Call = Callable[[], httpx.Response]


def calls(site: Site, size: Size) -> Iterator[tuple[str, Call]]:
    http, scene = site.http, site.scene
    long, heavy = path_of(LONG), path_of(HEAVY)
    log = http.get(f"{heavy}/events.txt").text.splitlines()
    [step] = [json.loads(line) for line in log if '"transcript"' in line]
    blob = step["provenance"]["transcript"]
    paths = (
        *("/healthz", "/readyz", "/docs", "/openapi.json", "/static/console.css"),
        *("/", "/?q=fix", "/?state=ready-for-review&offset=50", "/totals"),
        *(long, f"{long}?at=20", f"{long}/events", f"{long}/events.txt"),
        *(f"{heavy}/diff", f"{heavy}/diff.txt", f"{heavy}/steps/{step['seq']}", f"/blobs/{blob}"),
        *("/api/v1/status", "/api/v1/status?limit=1000", f"/api/v1/jobs/{job_of(size.statuses)}"),
        *(f"/api/v1{long}", f"/api/v1{long}/events", f"/api/v1/blobs/{blob}"),
    )
    for path in paths:
        yield f"GET {re.sub('[0-9a-f]{24,}', 'ID', path)}", partial(http.get, path)
    for path in ("/live", f"{long}/live"):
        yield f"GET {path}, to its first news", partial(first_news, http, path)

    def submit() -> httpx.Response:
        scene.issue = scene.repo.open_issue("Greet the world", "Say hello.")
        return http.post("/api/v1/jobs", json={"prompt": scene.issue.url})

    form = {"form_token": re.search(r'"form_token" value="(\w+)', http.get(long).text)[1]}
    token = {"token": site.bearer["Authorization"].removeprefix("Bearer ")}
    hook = {"repository": {"full_name": "acme/shop"}}
    push = json.dumps(hook | {"commits": ["x" * 8_000] * size.files}).encode()
    yield "POST /webhooks/github, a check", partial(site.deliver, "status", hook)
    yield "POST /webhooks/github, 8 kB or 24 MB", partial(site.deliver, "push", push)
    yield "POST /api/v1/jobs", submit
    for path in (f"/api/v1{long}/cancel", f"{long}/cancel"):
        yield f"POST {path}", partial(http.post, path, data=form)
    assign = f"/issues/{scene.repo.full_name}/{scene.issue.number}/assign"
    yield "POST /issues/acme/shop/N/assign", partial(http.post, assign, data=form)
    session = {"Cookie": "; ".join(map("=".join, http.cookies.items()))}
    yield "POST /logout", partial(http.post, "/logout", data=form, headers=session)
    yield "POST /login", partial(http.post, "/login", data=token)


def first_news(http: httpx.Client, path: str) -> httpx.Response:
    with http.stream("GET", path) as response:
        next(line for line in response.iter_lines() if line.startswith("data:"))
    return response


def timed(call: Call, prober: httpx.Client) -> tuple[float, float]:
    """The median seconds of the call, and the longest that a probe waited during one more."""

    def succeed() -> None:
        assert not (response := call()).is_error, response.text

    def longest_wait_s() -> float:
        with ThreadPoolExecutor() as pool:
            calling, waits_s = pool.submit(succeed), []
            while not (waits_s and calling.done()):
                waits_s.append(prober.get("/healthz").elapsed.total_seconds())
                time.sleep(0.005)
        calling.result()
        return max(waits_s)

    [took_s] = side_by_side(succeed, times=3)
    return took_s, longest_wait_s()


def measure(size: Size) -> dict[str, tuple[float, float]]:
    with filled(size) as scene:
        (site := Site(scene)).configure(every="1h", repositories=scene.repo.full_name)
        server = site.start("start", "--no-worker").popen
        wait_for(lambda: psutil.Process(server.pid).cpu_percent(0.3) < 20)  # its indexes are built
        client = partial(httpx.Client, base_url=site.url, trust_env=False, timeout=60)
        with client(headers=site.bearer) as site.http, client() as prober:
            site.http.get("/login", params={"token": site.bearer["Authorization"].split()[1]})
            figures = {name: timed(call, prober) for name, call in calls(site, size)}
        server.terminate()  # so that its NATS server has left the folder
        server.wait()
    return figures


if __name__ == "__main__":
    small, large = measure(SMALL), measure(LARGE)
    print(f"{'ms':<52}{'small':>8}{'large':>8}{'others wait':>14}")
    for name, (took_s, wait_s) in large.items():
        print(f"{name:<52}{small[name][0] * 1000:8.1f}{took_s * 1000:8.1f}{wait_s * 1000:14.0f}")
