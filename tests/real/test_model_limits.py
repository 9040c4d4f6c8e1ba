"""Our budget stops an agent, and the vendor's rate limit only delays one."""

from machinist_testkit.model_dialects import TOKENS_PER_CALL
from tests.real.vendors import answer, program, serving

# Longer than the gateway lets an agent wait by itself.
RETRY_AFTER_S = 11


def cast(scene, role, name, limits):
    program(name)
    scene.configure(f'[roles.{role}]\nexecutor = "{name}"\n[limits]\n{limits}\n')


def test_a_looping_agent_is_stopped_at_the_budget_and_a_larger_one_lets_the_work_go_on(scene):
    cast(scene, "implementer", "claude", "tokens_per_issue = 4_000")
    with serving(scene, [{"shell": "git status"}]) as model:
        run = scene.run().exits(4)
        assert len(model.requests) == 4
        assert (scene.issue.labels, scene.repo.pull_requests) == (["machinist:blocked"], [])
        for told in (scene.comment.body, run.stderr):
            assert "used 5,000 tokens of its budget of 4,000" in told
            assert "limits.tokens_per_issue" in told.replace("\\_", "_")

        scene.run().exits(4)
        assert len(model.requests) == 4, "running again does not renew the budget"
        assert "executor" not in scene.events("step.failed")[-1]["provenance"], "nor start an agent"

    cast(scene, "implementer", "claude", "tokens_per_issue = 10_000")
    with serving(scene, answer):
        scene.run().exits(0)
    status = scene.status()
    assert (status["label"], status["repairs"]) == ("machinist:ready-for-review", 0)
    assert sum(status["tokens"]["implementer"].values()) == 6 * TOKENS_PER_CALL.total
    assert scene.requested().count("planner") == 1


def test_a_models_rate_limit_is_a_pause_that_uses_no_attempt_and_no_strike(scene):
    cast(scene, '"reviewer.style"', "codex", "attempts = 1\nstrikes = 1")
    limited = {"status": 429, "headers": {"retry-after": RETRY_AFTER_S}}
    with serving(scene, [limited, {"json": {"findings": []}}]) as model:
        run = scene.run().exits(0)
    assert len(model.requests) == 2
    assert "429" in run.stderr

    events = scene.events()
    [failure] = [event for event in events if event["type"] == "step.failed"]
    assert (failure["fault"]["kind"], failure["fault"]["pause_s"]) == ("limit", RETRY_AFTER_S)
    [_, again] = [
        e for e in events if e["type"] == "step.requested" and e["step"] == failure["step"]
    ]
    assert again["at_ms"] >= failure["at_ms"] + RETRY_AFTER_S * 1000
    assert "round.struck" not in {event["type"] for event in events}
    assert (scene.status()["repairs"], scene.pull.draft) == (0, False)
