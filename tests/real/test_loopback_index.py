"""A package index on this machine's loopback, beside a sandbox's own service and model calls."""

import asyncio

from machinist_testkit.agent.script import Turn
from tests.gateway.harness import site
from tests.gateway.index import WHEEL_NAME, Index
from tests.real.vendors import serving

POLICY = """
setup = ["python3 get.py $(cat needs.txt)"]
test = ["python3 get.py $SERVICE && test $(ls got | wc -l) -gt $(wc -l < needs.txt)"]
env = {{ INDEX = "http://{index}/files/", SERVICE = "http://127.0.0.1:8099/needs.txt" }}
services.web = {{ command = "python3 -m http.server -b 127.0.0.1 8099", port = 8099 }}
"""
GET = """
import os, sys, urllib.parse, urllib.request
os.makedirs("got", exist_ok=True)
for name in sys.argv[1:]:
    if not os.path.exists(path := "got/" + os.path.basename(name)):
        urllib.request.urlretrieve(urllib.parse.urljoin(os.environ["INDEX"], name), path)
"""
# By way of the proxy, as a client would that knows no ports in `no_proxy`.
ASK_THE_MODEL = """no_proxy= python3 -c 'import os, urllib.request as web
url, key = os.environ["ANTHROPIC_BASE_URL"], os.environ["ANTHROPIC_API_KEY"]
web.urlopen(web.Request(url + "/v1/messages", b"{}", {"x-api-key": key})).read()'"""


async def test_a_named_index_is_reached_once_and_again_for_a_new_dependency(scene):
    added = f"{WHEEL_NAME}.metadata"
    async with site(Index()) as index, site(Index()) as unnamed:
        policy = POLICY.format(index=index.authority)
        scene.repository({".machinist.toml": policy, "get.py": GET, "needs.txt": f"{WHEEL_NAME}\n"})
        scene.configure(sandbox=f'private_hosts = ["{index.authority}"]')
        shell = f"""set -e; python3 get.py $SERVICE; ! python3 get.py http://{unnamed.authority}/a
            echo {added} >> needs.txt; {ASK_THE_MODEL}"""
        scene.agents(implementer=Turn(shell=shell))
        with serving(scene, [{"text": "hello"}]):
            await asyncio.to_thread(scene.run().exits, 0)
    asked = [request.path for request in index.requests]
    assert (asked, unnamed.requests) == ([f"/files/{WHEEL_NAME}", f"/files/{added}"], [])
    assert f"refused `{unnamed.authority}`; `sandbox.private_hosts` would" in scene.pull.body
    assert "| implementer |" in scene.pull.body
