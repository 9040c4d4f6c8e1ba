import asyncio
import shutil
from dataclasses import replace

import pytest

from tests.sandbox.fixtures import remove_volumes
from tests.sandbox.harness import call, checkout, environment, one_kind, output


@pytest.fixture
async def sandbox(make_sandbox, gateway):
    return await make_sandbox(gateway=gateway)


async def visit(sandbox, source, env, script="true", **keys):
    async with checkout(sandbox, source, env, **keys) as workspace:
        return await output(workspace, script)


async def test_setup_runs_once_for_all_who_share_the_home_and_keeps_no_agents_work(
    make_sandbox, gateway, repository
):
    source, env = repository.source(), environment("echo clean | tee made ~/made")
    runner, gate = [await make_sandbox(gateway=gateway) for _ in range(2)]
    spoil = "cat made ~/made; echo spoilt | tee made readme > ~/made"
    seen = await asyncio.gather(
        visit(runner, source, env, spoil), visit(gate, source, env, spoil, setup="head")
    )
    async with checkout(await make_sandbox(gateway=gateway), source, env) as later:
        assert [*seen, await output(later, "cat made ~/made")] == ["clean\nclean\n"] * 3
    assert [(run.command, run.outcome.stdout) for run in later.setup] == [(*env.setup, b"clean\n")]
    assert len(gateway.permits) - 3 == gateway.base_setups == 1


async def test_a_new_dependency_is_installed_with_only_the_hosts_of_the_base(
    sandbox, gateway, repository
):
    source = repository.source({"needs": "one\n"}, {"needs": "two\n"})
    env = environment(f"cat needs >> got; {call('$(cat needs)')}", allow_hosts=("allowed",))
    assert await visit(sandbox, source, env, "cat got", setup="head") == "one\ntwo\n"
    assert await visit(sandbox, source, env, "cat got needs") == "one\ntwo\n"
    assert await visit(sandbox, source, env, "ls", setup="none") == "needs\n"
    assert [(permit.any_public_host, set(permit.hosts)) for permit in gateway.permits] == [
        (True, {"allowed"}),
        *[(False, {"allowed", "one"})] * 3,
        (False, {"allowed"}),
    ]


@one_kind
async def test_other_commands_variables_or_repositories_have_their_own_entries(
    sandbox, gateway, repository
):
    source, env = repository.source(), environment("true")
    await visit(sandbox, source, env)
    await visit(sandbox, source, environment("true", allow_hosts=("more",)))
    assert gateway.base_setups == 1
    await visit(sandbox, source, environment(":"))
    await visit(sandbox, source, environment("true", env=frozendict(A="1")))
    await visit(sandbox, replace(source, repository="acme/fork"), env)
    assert gateway.base_setups == 4


@one_kind
async def test_a_new_base_runs_setup_again_from_the_last_ones_downloads(
    sandbox, gateway, repository
):
    download = f"mkdir -p ~/.npm/_cacache; {call('registry')}"
    env = environment(
        f"cat readme | tee -a got ~/got; test -d ~/.npm/_cacache || {{ {download}; }}"
    )
    await visit(sandbox, repository.source({"readme": "old\n"}), env)
    async with checkout(sandbox, repository.source({"readme": "new\n"}), env) as workspace:
        assert await output(workspace, "cat got ~/got") == "new\nnew\n"
    assert workspace.setup[0].outcome.traffic.hosts == set()
    assert gateway.permits[-1].hosts == {"registry"}


@one_kind
async def test_a_failed_setup_is_reported_and_not_cached(sandbox, gateway, repository):
    env = environment("touch made; echo broken >&2; exit 7", "touch never")
    for attempt in (1, 2):
        async with checkout(sandbox, repository.source(), env, setup="head") as workspace:
            assert await output(workspace, "ls") == "made\nreadme\n"
        ((exit_code, text),) = [(r.outcome.exit_code, r.outcome.stdout) for r in workspace.setup]
        assert (exit_code, text, gateway.base_setups) == (7, b"broken\n", attempt)


@one_kind
async def test_a_setup_that_cannot_run_twice_gets_a_fresh_checkout(sandbox, repository):
    source = repository.source(change={"readme": "head\n"})
    env = environment("mkdir build && cp readme build")
    assert await visit(sandbox, source, env, "cat build/readme", setup="head") == "head\n"


@one_kind
async def test_the_entry_that_has_been_idle_longest_is_evicted(make_sandbox, gateway, repository):
    sandbox = await make_sandbox(gateway=gateway, cache_entries=2)
    built = []
    for name in "abacab":
        await visit(sandbox, repository.source(), environment(f": {name}"), read_only=True)
        built.append(gateway.base_setups)
    assert built == [1, 2, 2, 3, 3, 4]


async def test_an_entry_that_was_pruned_behind_our_back_is_built_again(
    sandbox, sandbox_home, repository
):
    source, env = repository.source(), environment("echo made > made")
    await visit(sandbox, source, env, read_only=True)
    remove_volumes(sandbox_home)
    for folder in sandbox_home.glob("sandboxes/*/lots/*-files"):
        shutil.rmtree(folder)
    assert await visit(sandbox, source, env, "cat made", read_only=True) == "made\n"
