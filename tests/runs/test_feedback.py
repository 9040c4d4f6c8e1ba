"""GitHub's checks and a moving base feed back into the same pull request."""

from machinist_testkit.agent.script import Turn
from tests.contract.checker import violations

PUSH = "*/git-receive-pack"


def on_each_push(scene, react):
    heads = []

    def pushed():
        heads.append(scene.repo.branches[scene.branch])
        react(heads[-1], len(heads))

    scene.github.on("POST", PUSH, times=None).after(pushed)
    return heads


def test_a_check_that_fails_late_is_repaired_from_its_log(scene):
    repo, drafts = scene.repo, []
    repo.actions.add_workflow()
    repo.add_check_run(repo.branches["main"], "build", "success")
    heads = on_each_push(
        scene, lambda sha, n: n > 1 and repo.add_check_run(sha, "build", "success")
    )

    def fail():
        drafts.append(scene.pull.draft)
        repo.add_check_run(heads[0], "build", "failure", log="E: the comma is missing")

    scene.github.on("GET", "*/check-runs", skip=2).before(fail)
    scene.agents(fixer=Turn(shell="grep -o 'the comma is missing' | head -1 > greeting.txt"))
    scene.run().exits(0)
    assert (drafts, repo.files(scene.branch)["greeting.txt"]) == ([True], "the comma is missing\n")
    assert {"name": "build", "passed": True} in scene.status()["checks"]
    assert violations(scene.github.exchanges) == []


def test_checks_that_never_start_or_fail_on_the_base_too_are_named_and_no_strike(scene):
    repo = scene.repo
    scene.configure('[limits]\nchecks_grace = "1s"\n')
    repo.ruleset_checks["main"] = ["absent"]
    repo.add_check_run(repo.branches["main"], "lint", "failure")

    def react(sha, _):
        repo.add_check_run(sha, "deploy", "action_required")
        repo.add_check_run(sha, "lint", "failure")

    on_each_push(scene, react)
    scene.run().exits(0)
    for words in ("`absent` has not run", "`deploy` has not run", "as it does on the base"):
        assert words in scene.pull.body
    assert scene.status()["repairs"] == 0


def test_a_check_that_never_ends_blocks_with_its_name(scene):
    scene.configure('[limits]\nchecks_timeout = "1s"\n')
    on_each_push(scene, lambda sha, _: scene.repo.add_status(sha, "slow-ci", "pending"))
    assert "slow-ci" in scene.run().exits(4).stderr
    assert (scene.pull.draft, scene.status()["repairs"]) == (True, 0)


def test_a_base_that_comes_to_conflict_is_merged_in_resolved_and_verified(scene):
    moved = {"greeting.txt": "hello, moon\n", ".github/CODEOWNERS": "* @maintainer\n"}
    heads = on_each_push(scene, lambda _, n: n == 1 and scene.repo.push(moved))
    careless = 'grep -q "conflict markers" "$MACHINIST_INPUT" || exit 0'
    resolve = "grep hello greeting.txt > both && mv both greeting.txt"
    scene.agents(fixer=Turn(shell=f"{careless}; {resolve}"))
    scene.run().exits(0)
    merge = scene.repo.commits(scene.branch)[0]
    assert merge.parents == (heads[0], scene.repo.branches["main"])
    assert scene.repo.files(scene.branch)["greeting.txt"] == "hello, world\nhello, moon\n"
    assert scene.requested().count("fixer") == 2, "the markers were left in at first"
    assert scene.events("round.opened")[-1]["sha"] == merge.sha
    assert scene.status()["base_sha"] == scene.repo.branches["main"]
