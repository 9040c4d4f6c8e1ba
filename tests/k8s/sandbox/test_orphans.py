import asyncio
import json
import sys

from machinist_sandbox.kubernetes import manifest
from tests.sandbox.harness import Sleeper, output, until


def has_ended(pod):
    return pod["status"]["phase"] == "Succeeded"


async def test_a_killed_owners_pod_stops_by_itself_and_no_other_is_collected(
    workspace, make_sandbox, namespace, repository, tmp_path
):
    [live] = namespace.pods().values()
    stranger = {"spec": live["spec"] | {"nodeName": None, "nodeSelector": {"pool": "absent"}}}
    sleeper = Sleeper()
    arguments = ["kubernetes", tmp_path, repository.git_dir, f"{sleeper.detached} sleep 300"]
    owner = await asyncio.create_subprocess_exec(
        sys.executable, "-m", "tests.sandbox.owner", *arguments, json.dumps(namespace.keys())
    )
    try:
        await until(sleeper.is_alive)
    finally:
        owner.kill()
        await owner.wait()
    await until(lambda: not sleeper.is_alive())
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
