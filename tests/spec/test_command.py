"""`machinist spec` as a user runs it: the real command, a real sandbox and a scripted agent."""

import json
import os
import pty
import select
import shlex
import signal
import subprocess

import pytest

from machinist_agent_runner.sections import sections_of
from machinist_testkit.agent.player import PLAIN_ANSWERS
from machinist_testkit.agent.script import RawText, Turn
from tests.real.test_agent_programs import put_on_path
from tests.real.vendors import serving

REQUEST = "Greet the world.\nKeep <greeting> under 20_000 bytes & add *no* dependency."
SPEC = PLAIN_ANSWERS["spec"]
BLANK = {name: value[:0] for name, value in SPEC.items() if name != "questions"}
DRAFT = "# Greet\nPriority: P1\nEffort: S\n## Problem\nIt is shy.\n## Acceptance criteria\n- Hi.\n"
# Answers with what it was told, and fails unless the checkout is there and read-only.
ECHO = f"""grep -q hello greeting.txt && ! touch greeting.txt && python3 -c '
import json, os
told = open(os.environ["MACHINIST_INPUT"]).read()
json.dump({json.dumps(SPEC)} | dict(problem=told), open(os.environ["MACHINIST_OUTPUT"], "w"))'"""


@pytest.fixture
def clone(scene):
    scene.repository({".machinist.toml": None})  # a spec needs no test command
    path = scene.folder / "clone"
    subprocess.run(["git", "init", "-q", path], check=True)
    subprocess.run(["git", "-C", path, "remote", "add", "origin", scene.repo.clone_url], check=True)
    return path


@pytest.fixture
def spec(scene, clone):
    def run(*arguments, typed="", code=0):
        done = subprocess.run(
            [scene.program, "spec", *arguments],
            env=scene.env,
            cwd=clone,
            input=typed,
            capture_output=True,
            text=True,
        )
        assert done.returncode == code, done.stderr
        assert done.stdout == ("" if code else f"{filed(scene)[-1].url}\n")
        return done.stderr

    return run


@pytest.fixture
def draft(tmp_path):
    (tmp_path / "draft.md").write_text(DRAFT)
    return tmp_path / "draft.md"


def filed(scene):
    return scene.repo.numbered[1:]


def saved(scene):
    [path] = (scene.home / "drafts").glob("*.md")
    return path


def asking(*questions, **more):
    return Turn(answer=SPEC | {"questions": questions} | more)


def told(issue):
    return json.loads(sections_of(issue.body)["problem"])


def test_yes_files_a_labelled_issue_with_the_request_and_the_open_questions(scene, spec):
    problem = f"It leaks {scene.github.token}."
    scene.agents(spec=asking("Which world?", priority=" P0", effort="L", problem=problem, more=1))
    said = spec(REQUEST, "--yes")
    [issue] = filed(scene)
    assert (issue.title, issue.labels) == (SPEC["title"], ["priority:p0", "effort:l"])
    assert scene.repo.label("effort:l").color == "3b7dc4"
    assert "## Open questions\n\n- Which world?" in issue.body
    assert REQUEST in issue.body.replace("\u200b", "")
    assert "It leaks [redacted]." in issue.body
    assert scene.github.token not in said
    assert list((scene.home / "drafts").iterdir()) == []


def test_piped_answers_reach_the_agent_and_the_issue(scene, spec):
    unsure = asking("Which world?", "Loudly?", **BLANK)
    scene.agents(spec=[unsure, Turn(shell=ECHO)])
    spec("Greet the world.", typed="\ufeffOnly Mars.\r\n\r\nY\r\n")
    [issue] = filed(scene)
    assert told(issue)["request"] == "Greet the world."
    assert told(issue)["answers"] == [{"question": "Which world?", "answer": "Only Mars."}]
    assert "Q: Which world?\nA: Only Mars." in issue.body
    assert "## Open questions\n\n- Loudly?\n\n" in issue.body


def test_an_agent_that_keeps_asking_gets_three_rounds(scene, spec):
    scene.agents(spec=[asking("Again?", f"And {number}?") for number in range(5)])
    spec(REQUEST, typed="a\nb\nc\nd\ny\n")
    [issue] = filed(scene)
    assert "Q: And 2?\nA: d" in issue.body
    assert "## Open questions\n\n- And 3?\n\n" in issue.body


def test_the_end_of_input_files_nothing_and_keeps_the_answers(scene, spec):
    scene.agents(spec=asking("Which world?", "Loudly?"))
    said = spec(REQUEST, typed="Mars\n", code=2)
    assert f"--draft {saved(scene)}" in said
    assert scene.github.writes == []
    (scene.folder / "agent").unlink()
    spec("--draft", saved(scene), "--yes")
    assert "A: Mars" in filed(scene)[0].body


def test_an_invalid_answer_is_retried_with_the_reason(scene, spec):
    blank = shlex.quote(json.dumps(SPEC | {"acceptance_criteria": [" "]}))
    shell = f'if grep -q "is refused: it"; then {ECHO}; else echo {blank} >$MACHINIST_OUTPUT; fi'
    scene.agents(spec=Turn(shell=shell))
    spec(REQUEST, "--yes")
    assert "no acceptance criteria" in told(filed(scene)[0])["previous_attempt"]


def test_an_answer_that_stays_invalid_is_refused_and_the_draft_goes_on(scene, spec):
    def refused(turn, *arguments):
        scene.agents(spec=turn)
        said = spec(*arguments, "--yes", code=1)
        assert said.count("Trying again") == 2
        assert f"--draft {saved(scene)}" in said
        assert REQUEST in saved(scene).read_text()
        assert scene.github.writes == []
        return said.splitlines()[-1]

    assert "not JSON" in refused(Turn(answer=RawText("Sure!")), REQUEST)
    no_criteria = asking("What?", acceptance_criteria=[])
    assert "no acceptance criteria" in refused(no_criteria, "--draft", saved(scene))


def test_an_edit_is_validated_again_and_the_users_own_file_is_left_alone(scene, spec, draft):
    scene.env["VISUAL"] = "sed -i -e 's/^- Hi.$/-/;t' -e 's/^-$/- Hello./'"
    said = spec("--draft", draft, typed="e\ny\ne\ny\n")
    assert "no acceptance criteria" in said
    [issue] = filed(scene)
    assert sections_of(issue.body)["acceptance_criteria"] == ["Hello."]
    assert draft.read_text() == DRAFT


def test_a_wish_goes_to_the_agent_with_the_draft(scene, spec, draft):
    scene.agents(spec=Turn(shell=ECHO))
    spec("--draft", draft, typed="c\nIn French.\ny\n")
    facts = told(filed(scene)[0])
    assert (facts["draft"]["problem"], facts["answers"][0]["answer"]) == (
        "It is shy.",
        "In French.",
    )


def test_a_missing_editor_a_blank_line_and_quitting_file_nothing(scene, spec, draft):
    scene.env["VISUAL"] = "no-such-editor"
    said = spec("--draft", draft, typed="e\n\nq\n", code=130)
    assert "Cannot start 'no-such-editor'" in said
    assert f"--draft {saved(scene)}" in said
    assert scene.github.writes == []


def test_a_filing_whose_reply_is_lost_is_found_and_its_dropped_labels_reported(scene, spec, draft):
    scene.repo.grant(scene.github.login, "read")
    scene.github.on("POST", "*/issues").fail_after_landing()
    assert "did not apply priority:p1 and effort:s" in spec("--draft", draft, "--yes")
    assert len(filed(scene)) == 1


@pytest.mark.parametrize("lands", [True, False])
def test_a_failed_filing_is_looked_for_before_it_is_repeated(scene, spec, draft, lands):
    post = scene.github.on("POST", "*/issues")
    post.fail_after_landing() if lands else post.fail()
    scene.github.on("GET", "*/issues").fail(403)
    said = spec("--draft", draft, "--yes", code=1)
    assert f"--draft {saved(scene)}" in said
    spec("--draft", draft, "--yes")
    assert len(filed(scene)) == 1


def test_bad_input_is_refused_before_any_call(scene, spec, draft):
    draft.write_text(DRAFT.replace("Effort", "Repository: acme/other\nEffort"))
    assert "empty" in spec(" \n", code=2)
    assert "Cannot read" in spec("--draft", "absent.md", code=2)
    assert "not a clone of" in spec("--draft", draft, "--repo", ".", code=2)
    assert "name one with --repo" in spec(REQUEST, "--repo", scene.folder, code=2)
    assert scene.github.exchanges == []


def read_until(terminal, words):
    seen = b""
    while words.encode() not in seen:
        assert select.select([terminal], [], [], 60)[0], seen
        seen += os.read(terminal, 4096)
    return seen.decode()


def test_an_interview_at_a_terminal_outlives_ctrl_c(scene, spec, clone):
    scene.agents(spec=[asking("Which world?"), Turn()])
    terminal, device = pty.openpty()
    with subprocess.Popen(
        [scene.program, "spec", REQUEST, "--repo", clone],
        env=scene.env | {"VISUAL": """sh -c 'echo Editing; read new; sed -i "1c# $new" "$0"'"""},
        stdout=subprocess.PIPE,
        stderr=device,
        stdin=device,
    ) as process:
        try:
            for words, reply in [("Your answer", "Mars"), ("[q]uit", "e"), ("Editing", "Greet")]:
                read_until(terminal, words)
                os.write(terminal, f"{reply}\r".encode())
            assert "# Greet\r\n" in read_until(terminal, "[q]uit")
            process.send_signal(signal.SIGINT)
            assert f"--draft {saved(scene)}" in read_until(terminal, "Interrupted")
            assert (process.wait(60), process.stdout.read()) == (130, b"")
        finally:
            process.kill()
            os.close(terminal)
            os.close(device)
    spec("--draft", saved(scene), typed="yes\n")
    [issue] = filed(scene)
    assert issue.title == "Greet"
    assert "A: Mars" in issue.body


@pytest.mark.parametrize("name", ["claude", "codex"])
def test_a_makers_agent_can_have_the_role_to_itself(scene, spec, name):
    put_on_path(scene, name)
    scene.configure(f'[roles.spec]\nexecutor = "{name}"\n')
    with serving(scene, lambda request: {"json": SPEC | {"title": f"As {request.role}"}}):
        spec(REQUEST, "--yes")
    assert filed(scene)[0].title == "As spec"
