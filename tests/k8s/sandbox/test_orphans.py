import json

from machinist_sandbox.kubernetes import manifest
from tests.sandbox.harness import kill_an_owner, output


def has_ended(pod):
    return pod["status"]["phase"] == "Succeeded"


async def test_a_killed_owners_pod_stops_by_itself_and_no_other_is_collected(
    workspace, make_sandbox, namespace, repository, tmp_path
):
    [live] = namespace.pods().values()
    stranger = {"spec": live["spec"] | {"nodeName": None, "nodeSelector": {"pool": "absent"}}}
    await kill_an_owner("kubernetes", tmp_path, repository, json.dumps(namespace.keys()))
    # The live sandbox collects now and then too, so the pod may be gone before it is seen to end.
    await namespace.until(
        lambda pods: (
            [p["status"]["phase"] for p in pods.values() if not has_ended(p)] == ["Running"]
        )
    )

    with namespace.having("Pod", stranger) as strangers_name:
        kept = {live["metadata"]["name"], strangers_name}
        # Their age alone must not count against them.
        namespace.kubectl("annotate", "pods", *kept, "--overwrite", f"{manifest.PATIENCE}=0")
        await make_sandbox()
        assert namespace.pods().keys() == kept

        # Now it is one of ours, whose owner died while it was waiting for a node.
        namespace.kubectl("label", "pod", strangers_name, "app.kubernetes.io/managed-by=machinist")
        await make_sandbox()
        assert namespace.pods().keys() == kept - {strangers_name}
    assert await output(workspace, "cat readme") == "hello\n"
