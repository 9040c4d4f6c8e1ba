"""Issues go from a label to ready in a deployment that has two pods of each service.

Claude Code implements and Codex writes the description, both from the image and against a scripted
model. The scripted agent plays the other roles.
"""

import json
from collections import Counter

import pytest

from machinist_events.steps import REVIEWERS
from tests.k8s.deploy_images import provide_images
from tests.k8s.deploy_site import SERVICES, Hold, deployed, until

pytestmark = pytest.mark.timeout(900)

STEPS = ("planner", "baseline", "implementer", "push", "open", *REVIEWERS, "gate", "scribe", "ready")


@pytest.fixture(scope="module")
def images(cluster, tmp_path_factory):
    provide_images(cluster, tmp_path_factory.mktemp("images"))


@pytest.fixture(scope="class")
def site(request, cluster, images, tmp_path_factory):
    overlay = request.cls.overlay
    with deployed(cluster, tmp_path_factory.mktemp(overlay), overlay) as site:
        yield site


def approve(site):
    issue = site.repo.open_issue("Greet the world", "Say hello to all.")
    issue.add_label("machinist:requested")
    return issue


def finish(site, issue):
    """Wait for one branch, one pull request and a log that verifies. Returns the log's events."""
    resting = {f"machinist:{each}" for each in ("ready-for-review", "needs-human", "blocked")}
    until(lambda: resting.intersection(issue.labels))
    [comment] = issue.comments
    assert issue.labels == ["machinist:ready-for-review"], comment.body

    branch = f"machinist/issue-{issue.number}"
    [pull] = [each for each in site.repo.pull_requests if issue in each.closes]
    assert (pull.branch, pull.draft) == (branch, False)
    assert site.repo.branches.keys() == {"main", *(each.branch for each in site.repo.pull_requests)}
    assert len(site.repo.commits(branch)) == len(site.repo.commits()) + 1
    assert site.repo.files(branch)["greeting.txt"] == "hello, world\n"

    site.machinist("replay", issue.url, "--verify")
    events = [json.loads(line) for line in site.machinist("export", issue.url).splitlines()]
    assert events[-1]["type"] == "log.sealed"
    assert len(of_type(events, "issue.assigned")) == 1
    kinds = {event["step"]: event["kind"] for event in of_type(events, "step.requested")}
    assert sorted(kinds[each["step"]] for each in of_type(events, "step.succeeded")) == sorted(STEPS)
    return events


def of_type(events, *types):
    return [event for event in events if event["type"] in types]


def setbacks(events):
    return of_type(events, "step.failed", "step.lost")


class TestSmall:
    overlay = "small"

    def test_a_labelled_issue_becomes_ready_and_nothing_is_done_twice(self, site):
        with site.implementer:
            issue = approve(site)
            until(lambda: site.implementer.arrivals)
            assert site.sandboxes()
        events = finish(site, issue)

        assert setbacks(events) == []
        calls = Counter(request.role for request in site.model.requests)
        assert calls == {"implementer": 2, "scribe": 1}  # the implementer uses a tool first
        writes = [(each.request.method, each.request.path) for each in site.github.writes]
        assert writes.count(("POST", "/repos/acme/shop/pulls")) == 1
        assert [each.reply.status for each in site.github.writes if each.reply.status >= 400] == []
        for service in SERVICES:
            statuses = [pod["status"]["containerStatuses"][0] for pod in site.pods(service)]
            assert [(each["ready"], each["restartCount"]) for each in statuses] == [(True, 0)] * 2
        until(lambda: not site.sandboxes())


class TestProduction:
    overlay = "production"

    def test_a_rolling_update_of_nats_and_every_service_loses_no_step(self, site):
        with site.implementer:
            issue = approve(site)
            until(lambda: site.implementer.arrivals)
            before = site.pod_ids()
            site.kubectl("rollout", "restart", "statefulsets,deployments")
            site.settle()
            until(lambda: before.isdisjoint(site.pod_ids()))
        assert setbacks(finish(site, issue)) == []

    def test_an_issue_outlives_the_pods_of_each_service_and_the_nats_leader(self, site):
        opening = Hold()
        site.github.on("POST", "*/pulls").after(opening)
        with opening:
            with site.implementer:
                issue = approve(site)
                until(lambda: site.implementer.arrivals)
                site.crash("agent-runner")
                site.delete_nats_leader()
                site.delete("intake", "orchestrator")
            until(lambda: opening.arrivals)
            site.crash("publisher")  # GitHub has the pull request, and nobody has been told
        until(lambda: issue.labels == ["machinist:verifying"])
        site.delete("gate")
        site.delete_nats_leader()
        site.settle()

        events = finish(site, issue)
        kinds = {event["step"]: event["kind"] for event in of_type(events, "step.requested")}
        assert {kinds[event["step"]] for event in setbacks(events)} >= {"implementer", "open"}
        until(lambda: not site.sandboxes())
