"""What the Kubernetes sandbox makes of states that a one-node cluster cannot produce."""

import pytest

from machinist_sandbox.kubernetes import causes
from machinist_sandbox.kubernetes.backend import pinned
from machinist_sandbox.kubernetes.manifest import HELPER, PATIENCE
from machinist_sandbox.kubernetes.orphans import is_orphan

DIGEST = f"sha256:{'a' * 64}"


@pytest.mark.parametrize(
    ("image", "identity", "reference"),
    [
        ("python:3.15", f"hub.test/library/python@{DIGEST}", f"python@{DIGEST}"),
        ("hub.test:5000/a/b", f"hub.test:5000/a/b@{DIGEST}", f"hub.test:5000/a/b@{DIGEST}"),
        ("localhost/loaded:1", DIGEST, "localhost/loaded:1"),
        ("python:3.15", f"mirror.test/my-python@{DIGEST}", "python:3.15"),
    ],
)
def test_an_image_is_pinned_only_to_a_digest_that_its_own_registry_knows(
    image, identity, reference
):
    assert pinned(image, identity) == reference


@pytest.mark.parametrize(
    ("state", "age_s", "expected"),
    [
        ({"running": {}}, 10**6, False),
        ({"waiting": {}}, 99, False),
        ({"waiting": {}}, 101, True),
        ({"terminated": {"exitCode": 0}}, 1, True),
        ({"terminated": {"exitCode": 137}}, 1, False),
    ],
)
def test_a_pod_is_an_orphan_once_its_lifeline_has_ended_or_never_began(state, age_s, expected):
    pod = {
        "metadata": {"creationTimestamp": "1970-01-01T00:00:00Z", "annotations": {PATIENCE: "100"}},
        "status": {"containerStatuses": [{"name": HELPER, "state": state}]},
    }
    assert is_orphan(pod, age_s) is expected


@pytest.mark.parametrize(
    ("message", "kind"),
    [
        ("pull access denied", "permanent"),
        ("failed to authorize: failed to fetch oauth token: 401 Unauthorized", "permanent"),
        ("failed to authorize: failed to fetch anonymous token: 504 Gateway Time-out", "transient"),
        ("429 Too Many Requests", "transient"),
    ],
)
def test_a_pull_is_tried_again_only_if_that_can_help(message, kind):
    waiting = {"reason": "ErrImagePull", "message": message}
    fault = causes.unpulled({"image": "shop", "state": {"waiting": waiting}}).fault
    assert (fault.kind, message in fault.cause) == (kind, True)


def test_a_preempted_pod_is_tried_again():
    condition = {"type": "DisruptionTarget", "status": "True", "message": "preempted for another"}
    fault = causes.ending({"metadata": {}, "status": {"conditions": [condition]}}).fault
    assert (fault.kind, "preempted for another" in fault.cause) == ("transient", True)
