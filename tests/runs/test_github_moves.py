"""People and GitHub do things while a run is under way."""

from machinist_testkit.agent.script import Turn
from tests.scene import finding

FOREVER = Turn(sleep_s=600)


def test_a_persons_push_during_a_repair_is_kept_and_verified(scene):
    judge = """grep -q mended greeting.txt || echo '{"findings": [
        {"severity": "Blocker", "title": "Wrong", "detail": ""}]}' > $MACHINIST_OUTPUT"""
    scene.agents(correctness=Turn(shell=judge), fixer=FOREVER)
    run = scene.run().says("fixer", "started")
    theirs = scene.repo.push({"greeting.txt": "mended\n"}, branch=scene.branch)
    run.exits(0)
    assert scene.pull.head_sha == scene.status()["head_sha"] == theirs
    assert scene.requested().count("gate") == 2


def test_a_push_that_races_ours_wins_and_is_verified(scene):
    scene.agents(style=[finding("Wrong"), Turn()])
    theirs = []

    def push():
        theirs.append(scene.repo.push({"greeting.txt": "theirs\n"}, branch=scene.branch))

    scene.github.on("POST", "*/git-receive-pack", skip=1).before(push)
    scene.run().exits(0)
    assert [scene.pull.head_sha] == theirs
    assert scene.events("round.opened")[-1]["sha"] == theirs[0]


def test_a_push_just_before_the_flip_is_not_called_ready(scene):
    scene.agents(fixer=Turn(answer={"summary": "", "question": "Why did you break it?"}))
    broken = {"greeting.txt": "broken\n"}
    described = scene.github.on("PATCH", "*/pulls/*", containing="passed four")
    described.after(lambda: scene.repo.push(broken, branch=scene.branch))
    scene.run().exits(3)
    assert scene.pull.draft
    assert "Unfinished" in scene.pull.body
    assert not [w for w in scene.github.writes if b"markPullRequestReady" in w.request.body]


def test_closing_the_issue_stops_the_work(scene):
    scene.agents(implementer=FOREVER)
    run = scene.run().says("implementer", "started")
    scene.issue.close()
    assert "The issue was closed" in run.exits(3).stderr
    assert list(scene.repo.branches) == ["main"]


def test_a_closed_pull_request_stops_the_work_until_its_branch_is_deleted(scene):
    scene.agents(style=FOREVER)
    run = scene.run().says("open", "/pull/")
    scene.pull.close()
    run.exits(3)
    scene.agents()
    assert "is closed" in scene.run().exits(3).stderr

    scene.repo.delete_branch(scene.branch)
    scene.run().exits(0)
    assert [pull.state for pull in scene.repo.pull_requests] == ["closed", "open"]


def test_somebody_elses_pull_request_is_a_question_before_any_agent_runs(scene):
    rival = scene.repo.open_pull_request(
        "patch", body="Fixes #1", by="stranger", fork_files={"x": "y"}
    )
    assert rival.url in scene.run().exits(3).stderr
    assert scene.requested() == []


def test_outages_and_rate_limits_cost_no_strike_and_repeat_no_write(scene):
    github = scene.github
    switches = [
        github.on("GET", "*/issues/1").fail(502),
        github.on("GET", "*/labels").rate_limit("quota"),
        github.on("POST", "*/issues/1/labels").rate_limit("retry-after"),
        github.on("POST", "*/comments").fail_after_landing(),
        github.on("POST", "*/pulls").fail_after_landing(),
        github.on("POST", "*/git-receive-pack").fail(503),
        github.on("POST", "/graphql", containing="markPull").fail_after_landing(),
    ]
    assert "rate limit" in scene.run().exits(0).stderr
    assert [switch.hits for switch in switches] == [1] * len(switches)
    assert (len(scene.issue.comments), scene.pull.draft) == (1, False)
    assert scene.status()["repairs"] == 0


def test_without_drafts_the_title_says_that_it_is_unfinished(scene):
    scene.repo.drafts_supported = False
    titles = []
    scene.github.on("POST", "*/pulls", skip=1).after(lambda: titles.append(scene.pull.title))
    scene.run().exits(0)
    assert titles == ["[WIP] Greet the world"]
    assert scene.pull.title == "Make the requested change"


def test_a_push_refused_by_a_rule_blocks_once_and_keeps_the_commit(scene):
    scene.repo.push_refusal = "Commits must have verified signatures."
    scene.run().exits(4)
    assert "verified signatures" in scene.comment.body
    assert scene.requested().count("push") == 1

    scene.repo.push_refusal = None
    scene.run().exits(0)
    assert scene.requested().count("implementer") == 1


def test_a_run_whose_label_cannot_be_written_does_not_claim_success(scene):
    refusal = scene.github.on("POST", "*/labels", containing="ready-for", times=None).fail(403)
    assert "does not show this yet" in scene.run().exits(1).stderr
    refusal.off()
    scene.run().exits(0)
    assert scene.issue.labels == ["machinist:ready-for-review"]
