import hashlib
import hmac
import json

import httpx
import pytest

from tests.scene import wait_for

LABEL = "machinist:requested"
SECRET = "a secret for webhooks"


class Site:
    """A scene with a server."""

    def __init__(self, scene):
        self.scene = scene
        scene.env["MACHINIST_WEBHOOK_SECRET"] = SECRET
        self.configure()

    def configure(self, more="", every="1s", repositories="acme/*", trigger=""):
        self.scene.configure(
            f'{more}\n[github.repositories]\nshop = "{repositories}"\n'
            f'[triggers.github.approved]\nevery = "{every}"\n{trigger}'
        )

    def start(self, *command):
        self.process = self.scene.start(*(command or ["start"]), "--listen", "127.0.0.1:0")
        self.process.says("Serving")
        self.url = (self.scene.home / "server/url").read_text()
        token = (self.scene.home / "server/worker.token").read_text()
        self.bearer = {"Authorization": f"Bearer {token}"}
        return self.process

    def deliver(self, event, body, secret=SECRET, **headers):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        signature = hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()
        headers |= {"X-GitHub-Event": event, "X-Hub-Signature-256": f"sha256={signature}"}
        return self.http.post(f"{self.url}/webhooks/github", content=body, headers=headers)

    def announce_label(self, issue):
        payload = {
            "action": "labeled",
            "label": {"name": LABEL},
            "issue": {"number": issue.number},
            "repository": {"full_name": issue.repository.full_name},
        }
        assert self.deliver("issues", payload).json() == {"result": "noted"}

    def statuses(self):
        return self.http.get(f"{self.url}/api/v1/status", headers=self.bearer).json()["issues"]


def until_labelled(issue, state, timeout_s=90):
    wait_for(lambda: issue.labels == [f"machinist:{state}"], timeout_s)


@pytest.fixture
def site(scene):
    site = Site(scene)
    with httpx.Client(timeout=30, trust_env=False) as site.http:
        yield site
