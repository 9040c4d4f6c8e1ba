"""What lies outside a deployment: a GitHub, a model and a repository, all at the node's address."""

import os
import threading
from contextlib import contextmanager

from machinist_testkit.github.access import USUAL_PERMISSIONS
from machinist_testkit.github.fake import FakeGitHub
from machinist_testkit.model import ScriptedModel
from tests.github.test_signing import new_key
from tests.k8s.cluster import NODE_IP, STATE
from tests.real.vendors import KEY, answer
from tests.scene import FILES

# The tests of a change, though not the baseline, ring a bell outside and wait for its answer.
_CHECK = """\
grep -q world greeting.txt || exit 0
python3 -c 'import urllib.request; urllib.request.urlopen("{bell}")'
"""


class Hold:
    """Counts whoever calls it, and keeps them waiting for the length of a `with` block."""

    def __init__(self):
        self.arrivals = 0
        self._open = threading.Event()
        self._open.set()

    def __call__(self):
        self.arrivals += 1
        self._open.wait()

    def __enter__(self):
        self.arrivals = 0
        self._open.clear()
        return self

    def __exit__(self, *_):
        self._open.set()


class World:
    def __init__(self, stack):
        self.implementer, self.tests = Hold(), Hold()
        with in_cluster_network():
            self.github = stack.enter_context(FakeGitHub(NODE_IP))
            self.model = stack.enter_context(ScriptedModel(self._answer, NODE_IP))
        self.github.create_repository("other/bell")
        self.github.on("GET", "/repos/other/bell", times=None).before(self.tests)
        check = _CHECK.format(bell=f"{self.github.api_url}/repos/other/bell")
        self.repo = self.github.create_repository(
            "acme/shop", FILES | {"check.sh": check}, private=True
        )

    def _answer(self, request):
        if request.role == "implementer" and not request.results:
            self.implementer()
        return answer(request)

    def approve(self):
        issue = self.repo.open_issue("Greet the world", "Say hello to all.")
        issue.add_label("machinist:requested")
        return issue

    def with_tokens(self):
        """Settings and Secrets, with no more rights than docs/kubernetes.md asks for."""
        return {"github": {"api_url": self.github.api_url}}, self._for_workers() | {
            "github-write": self._token(USUAL_PERMISSIONS),
            "github-read": self._token(dict.fromkeys(USUAL_PERMISSIONS, "read")),
        }

    def with_an_app_that_must_sign(self, folder):
        app = self.github.create_app()
        self.repo.requires_signed_commits = True
        settings = {
            "github": {
                "api_url": self.github.api_url,
                "app_id": app.id,
                "private_key_file": "secrets/app.pem",
            },
            "commits": {
                "author_email": "bot@example.org",
                "signing_key_file": "secrets/signing.key",
            },
        }
        return settings, self._for_workers() | {
            "github-app": {"app.pem": app.private_key},
            "commit-signing": {"signing.key": new_key(folder).read_text()},
        }

    def _for_workers(self):
        return {
            "github-clone": self._token({"contents": "read"}),
            "model-keys": {
                "ANTHROPIC_API_KEY": KEY,
                "ANTHROPIC_BASE_URL": self.model.url,
                "OPENAI_API_KEY": KEY,
                "OPENAI_BASE_URL": f"{self.model.url}/v1",
            },
        }

    def _token(self, permissions):
        return {"GITHUB_TOKEN": self.github.fine_grained_token(permissions)}


@contextmanager
def in_cluster_network():
    """`one-node-k8s exec` for this thread: a socket stays in the network that it was made in."""
    pid = (STATE / "pid").read_text().strip()
    ours, theirs = (os.open(f"/proc/{each}/ns/net", os.O_RDONLY) for each in ("thread-self", pid))
    try:
        os.setns(theirs, os.CLONE_NEWNET)
        yield
    finally:
        os.setns(ours, os.CLONE_NEWNET)
        os.close(ours)
        os.close(theirs)
