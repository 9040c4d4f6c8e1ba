"""What is particular to a workspace that is a pod."""

import asyncio

from machinist_events.policy import Service
from tests.sandbox.harness import Sleeper, checkout, environment, output, run

HOG = 'python3 -c \'bytearray(300 << 20).replace(b"\\0", b"x")\''


async def test_a_pod_is_bounded_and_has_nothing_of_the_cluster(make_sandbox, namespace, repository):
    with namespace.having("RuntimeClass", {"handler": "runc"}, "node.k8s.io/v1") as runtime:
        settings = namespace.settings(runtime_class=runtime, deadline=900, cpu_limit=2)
        sandbox = await make_sandbox(kubernetes=settings, memory_mb=512)
        async with checkout(sandbox, repository.source()) as workspace:
            [pod] = namespace.pods().values()
            seen = await output(workspace, "env; cat /proc/mounts; grep Seccomp: /proc/1/status")
    assert namespace.pods() == {}
    for word in ("KUBERNETES_", "serviceaccount", ".sock"):
        assert word not in seen
    assert seen.endswith("Seccomp:\t2\n")

    spec = pod["spec"]
    assert (spec["runtimeClassName"], spec["activeDeadlineSeconds"]) == (runtime, 900)
    assert spec["automountServiceAccountToken"] is spec["enableServiceLinks"] is False
    assert all(volume.keys() == {"name", "emptyDir"} for volume in spec["volumes"])
    assert [each["resources"] for each in spec["containers"]] == [
        {"limits": {"cpu": "2", "memory": "4Gi"}, "requests": {"cpu": "10m", "memory": "64Mi"}},
        {
            "limits": {"cpu": "2", "memory": "512Mi"},
            "requests": {"cpu": "10m", "memory": "32Mi", "ephemeral-storage": "1Gi"},
        },
    ]


async def test_reviewers_see_the_head_and_cannot_change_it(sandbox, repository):
    source = repository.source(change={"new": "text\n"})
    env = environment("echo made > made; echo tool > ~/tool")
    script = """
        cat new made ~/tool; git rev-parse HEAD; ls ~ /tmp | grep -c mine; touch ~/mine /tmp/mine
        touch new 2>/dev/null || echo refused
        """

    async def review():
        async with checkout(sandbox, source, env, read_only=True) as workspace:
            return (await output(workspace, script)).split()

    expected = ["text", "made", "tool", source.head, "0", "refused"]
    assert await asyncio.gather(review(), review()) == [expected] * 2


async def test_a_command_reaches_neither_the_helper_nor_the_next_command(
    sandbox, repository, lean_image
):
    sleeper = Sleeper()
    plant = f"""
        mkdir bin; printf '#!/bin/sh\\n{sleeper.detached}' > bin/cat; chmod +x bin/cat
        touch /tmp/left /dev/shm/left; {sleeper.detached}
        grep -l python /proc/[0-9]*/comm; ls -d /machinist/*
        """
    source = repository.source()
    async with checkout(sandbox, source, environment(image=lean_image)) as workspace:
        seen = await output(workspace, plant)
        assert seen.split() == [
            f"/machinist/{x}" for x in ("exchange", "history", "notes", "programs")
        ]
        assert not sleeper.is_alive()
        await run(workspace, f"{sleeper.detached} kill -9 1; kill -9 $PPID", timeout_s=1)
        assert not sleeper.is_alive()
        assert await output(workspace, "trap '' TERM; kill 0; echo unharmed") == "unharmed\n"
        assert await output(workspace, "find /tmp /dev/shm -mindepth 1") == ""
        assert repository.changes(await workspace.collect(), source.head) == {"bin/cat": "100755"}


async def test_a_service_with_an_image_starts_afresh_for_each_command(
    sandbox, repository, lean_image
):
    serve = """sh -c 'cd /dev; echo "$WORD" $(cat /proc/uptime) > shm/page; httpd -f -p 8000'"""
    service = Service(
        port=8000, image=lean_image, command=serve, env=frozendict(WORD="$(PATH)$$as-written")
    )
    fetch = "import urllib.request as u; print(u.urlopen('http://127.0.0.1:8000/shm/page').read())"
    env = environment(services=frozendict(web=service))
    async with checkout(sandbox, repository.source(), env) as workspace:
        first, second = [await output(workspace, f'python3 -c "{fetch}"') for _ in range(2)]
    assert first.split()[0] == second.split()[0] == "b'$(PATH)$$as-written"
    assert first != second


async def test_memory_is_blamed_only_on_the_command_that_it_ended(make_sandbox, repository):
    async with checkout(await make_sandbox(memory_mb=128), repository.source()) as workspace:
        outcomes = [
            await run(workspace, script)
            for script in (
                f"touch kept; exec {HOG}",
                f"{HOG}; true",
                "exit 3",
                # Where one process goes, newer nodes kill the whole container.
                f"echo 1000 > /proc/1/oom_score_adj; {HOG}",
                "test -e kept",
            )
        ]
    assert [(outcome.exit_code, outcome.ended_by) for outcome in outcomes] == [
        (None, "memory"),
        (0, "exit"),
        (3, "exit"),
        (None, "memory"),
        (0, "exit"),
    ]
