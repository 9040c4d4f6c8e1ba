"""The console over HTTP, on one run whose every text is hostile."""

import re

import httpx

from machinist_testkit.agent.script import Ruling, Turn
from tests.managed.conftest import Site, until_labelled
from tests.scene import finding

SCRIPT = "<script>alert(1)</script>"
HOSTILE = f'{SCRIPT}"\u202e'
NOISE = r"printf '<script>alert(1)</script>\342\200\256\377'; head -c 300000 /dev/zero | tr '\0' x"


def test_each_token_gets_its_rights_and_hostile_text_stays_text(scene):
    site = Site(scene)
    scene.repository({"check.sh": NOISE}, HOSTILE, HOSTILE)
    scene.agents(
        implementer=Turn(shell="sh check.sh | tr -d '\\342\\200\\256' | tee '<img src=x>.txt'"),
        tests=finding(HOSTILE),
        challenger=Turn(verdicts={"alert": Ruling("refuted", HOSTILE)}),
    )
    link = re.search(r"Console: (\S+)", site.start().stderr)[1]
    token = (scene.home / "server/reader.token").read_text()
    here = f"/issues/{scene.repo.full_name.lower()}/1"
    options = {"base_url": site.url, "trust_env": False, "timeout": 60}
    with httpx.Client(**options) as operator, httpx.Client(**options) as reader:
        job = {"prompt": f"Complete {scene.issue.url}"}
        assert operator.post("/api/v1/jobs", json=job, headers=site.bearer).status_code == 201
        assert operator.get("/").status_code == 401
        cookie = operator.get(link).headers["set-cookie"]
        assert re.search("HttpOnly.*SameSite", cookie)
        assert operator.get("/api/v1/status").status_code == 401, "a cookie opens no API"
        form = {"token": token, "next": "//elsewhere.example"}
        assert reader.post("/login", data=form).headers["location"] == "/"
        until_labelled(scene.issue, "ready-for-review")

        overview = operator.get(here).text
        steps = re.findall(rf'href="({here}/steps/\d+)"', overview)
        paths = ["/", "/totals", "/?q=<script>", here, f"{here}/diff", f"{here}/events", *steps]
        pages = {path: reader.get(path) for path in [*paths, f"{here}?at=5"]}
        for path, page in pages.items():
            assert page.status_code == 200, path
            assert "default-src 'none'" in page.headers["content-security-policy"]
            assert not re.search("<script>|<img src=x|\u202e", page.text), path
        for path in ("/", here, f"{here}/diff", *steps):
            assert "&lt;script&gt;" in pages[path].text, path
        assert "bytes cut]" in pages[f"{here}/diff"].text
        assert "x" * 300_000 in reader.get(f"{here}/diff.txt").text
        assert any("Only its start and its end" in pages[path].text for path in steps)

        assert ("Assign again" in overview, "Assign again" in pages[here].text) == (True, False)
        assert reader.post(f"{here}/cancel").status_code == 403
        form = {"form_token": re.search(r'"form_token" value="(\w+)', overview)[1]}
        foreign = {"Origin": "http://elsewhere.example"}
        assert operator.post(f"{here}/assign").status_code == 403
        assert operator.post(f"{here}/assign", data=form, headers=foreign).status_code == 403
        assert "nothing new" in operator.post(f"{here}/assign", data=form).text

        reader.headers["Authorization"] = f"Bearer {token}"
        assert "log.sealed" in reader.get(f"/api/v1{here}/events").text
        assert reader.get("/api/v1/status?q=alert&state=ready-for-review").json()["total"] == 1
        assert reader.get(f"/api/v1/blobs/{'0' * 64}").status_code == 404
        assert reader.get(f"/api/v1/issues/a/b/{'9' * 4200}").status_code == 400
        refusal = reader.post("/api/v1/jobs", json=job)
        assert (refusal.status_code, "read-only" in refusal.text) == (403, True)
