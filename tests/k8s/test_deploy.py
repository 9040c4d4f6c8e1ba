"""Issues go from a label to ready in a deployment that has two pods of each service.

Claude Code implements and Codex writes the description, both from the image and against a scripted
model. The scripted agent plays the other roles.
"""

import json
from base64 import b64decode
from collections import Counter
from contextlib import ExitStack

import httpx
import pytest

from machinist_events.steps import REVIEWERS
from tests.k8s.deploy_images import provide_images
from tests.k8s.deploy_site import SERVICES, deployed, until
from tests.k8s.deploy_world import Hold, World, in_cluster_network

pytestmark = pytest.mark.timeout(1500)

STEPS = (
    *REVIEWERS,
    "planner",
    "baseline",
    "implementer",
    "push",
    "open",
    "gate",
    "scribe",
    "ready",
)
RESTING = {f"machinist:{each}" for each in ("ready-for-review", "needs-human", "blocked")}


@pytest.fixture(scope="module", autouse=True)
def images(cluster, tmp_path_factory):
    provide_images(cluster, tmp_path_factory.mktemp("images"))


@pytest.fixture(scope="class")
def world(cluster):
    with ExitStack() as stack:
        yield World(stack)


def reach(issue, hold, arrivals=1):
    until(lambda: hold.arrivals >= arrivals or RESTING.intersection(issue.labels))
    assert hold.arrivals >= arrivals, [comment.body for comment in issue.comments]


def output(site, *args, **options):
    done = site.machinist(*args, **options)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout


def finish(site, issue):
    """Wait for one branch, one pull request and a log that verifies.

    Returns how often each kind of step failed or was lost.
    """
    until(lambda: RESTING.intersection(issue.labels))
    [comment] = issue.comments
    assert issue.labels == ["machinist:ready-for-review"], comment.body

    repo, branch = issue.repository, f"machinist/issue-{issue.number}"
    [pull] = [each for each in repo.pull_requests if issue in each.closes]
    assert (pull.branch, pull.draft) == (branch, False)
    assert repo.branches.keys() == {"main", *(each.branch for each in repo.pull_requests)}
    assert len(repo.commits(branch)) == len(repo.commits()) + 1
    assert repo.files(branch)["greeting.txt"] == "hello, world\n"

    output(site, "replay", issue.url, "--verify", "--key=secrets/seal.pem")
    events = [json.loads(line) for line in output(site, "export", issue.url).splitlines()]
    print(output(site, "replay", issue.url).decode())
    assert events[-1]["type"] == "log.sealed"
    assert [event["type"] for event in events].count("issue.assigned") == 1
    kinds = {event["step"]: event["kind"] for event in events if event["type"] == "step.requested"}

    def steps(*types):
        return Counter(kinds[event["step"]] for event in events if event["type"] in types)

    assert steps("step.succeeded") == Counter(STEPS)
    assert "Violation" not in site.kubectl("logs", "statefulset/nats", "--all-pods")
    until(lambda: not site.sandboxes())
    return steps("step.failed", "step.lost")


class TestSmall:
    @pytest.fixture(scope="class")
    @classmethod
    def site(cls, cluster, world, tmp_path_factory):
        folder = tmp_path_factory.mktemp("small")
        with deployed(cluster, folder, "small", *world.with_tokens()) as site:
            yield site

    def test_a_labelled_issue_becomes_ready_and_nothing_is_done_twice(self, site, world):
        with world.implementer:
            issue = world.approve()
            reach(issue, world.implementer)
            assert site.sandboxes()
        assert finish(site, issue) == {}

        calls = Counter(request.role for request in world.model.requests)
        assert calls == {"implementer": 2, "scribe": 1}  # the implementer uses a tool first
        assert world.tests.arrivals == 1
        writes = world.github.writes
        assert [each.request.path for each in writes].count("/repos/acme/shop/pulls") == 1
        assert [each.request.path for each in writes if each.reply.status >= 400] == []
        states = [pod["status"]["containerStatuses"][0] for pod in site.pods(*SERVICES)]
        assert [(each["ready"], each["restartCount"]) for each in states] == [(True, 0)] * 10

    def test_every_intake_takes_the_tokens_of_the_secret(self, site):
        tokens = site.get("secret", "api-tokens")["data"]
        hosts = [pod["status"]["podIP"] for pod in site.pods("intake")]
        hosts.append(site.get("service", "intake")["spec"]["clusterIP"])

        def status(host, token):
            headers = {"Authorization": f"Bearer {token}"}
            with in_cluster_network():
                url = f"http://{host}:7331/api/v1/status"
                return httpx.get(url, headers=headers, timeout=60, trust_env=False).status_code

        tried = [*(b64decode(each).decode() for each in tokens.values()), "another"]
        assert [[status(host, each) for each in tried] for host in hosts] == [[200, 200, 401]] * 3

    def test_a_backup_taken_mid_issue_lets_it_go_on_after_the_disk_is_lost(self, site, world):
        with world.tests:
            issue = world.approve()
            reach(issue, world.tests)
            log = output(site, "export", issue.url)
            backup = output(site, "backup", "-")
            too_soon = site.machinist("restore", "-", stdin=backup)
            assert b"An orchestrator is running" in too_soon.stderr

            site.stop_the_services()
        site.replace_the_disks()
        site.kubectl("scale", "deployment/restorer", "--replicas=1")
        site.settle("statefulset/nats", "deployment/restorer")
        assert b"no record" in site.machinist("export", issue.url, at="restorer").stderr
        output(site, "restore", "-", stdin=backup, at="restorer")
        site.apply()

        assert finish(site, issue) == {}
        assert output(site, "export", issue.url).startswith(log)


class TestProduction:
    @pytest.fixture(scope="class")
    @classmethod
    def site(cls, cluster, world, tmp_path_factory):
        folder = tmp_path_factory.mktemp("production")
        setting = world.with_an_app_that_must_sign(folder)
        with deployed(cluster, folder, "production", *setting) as site:
            yield site

    def test_a_rolling_update_of_nats_and_of_every_service_loses_no_step(self, site, world):
        with world.implementer:
            issue = world.approve()
            reach(issue, world.implementer)
            site.restart("statefulsets")
            assert world.implementer.arrivals == 1, "the agent should not even have noticed"
            site.restart("deployments")
            reach(issue, world.implementer, arrivals=2)
        assert finish(site, issue) == {}

    def test_an_issue_outlives_the_pods_of_each_service_and_the_nats_leader(self, site, world):
        opening = Hold()
        world.github.on("POST", "*/pulls").after(opening)
        with world.tests:
            with opening:
                with world.implementer:
                    issue = world.approve()
                    reach(issue, world.implementer)
                    site.crash("agent-runner", "intake", "orchestrator")
                    site.delete_nats_leader()
                reach(issue, opening)
                site.crash("publisher")  # GitHub has the pull request, and nobody has been told
            reach(issue, world.tests)
            site.crash("gate")
            site.delete_nats_leader()
        site.settle()
        assert finish(site, issue).keys() >= {"implementer", "open", "gate"}
