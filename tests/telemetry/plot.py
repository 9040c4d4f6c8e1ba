"""A run that has some of everything that telemetry reports, and what its trace must be like."""

import re
from contextlib import contextmanager
from pathlib import Path

from machinist_testkit.agent.script import Ruling, Turn
from machinist_testkit.model import ScriptedModel
from tests.scene import finding

DEPLOY = Path(__file__).parents[2] / "deploy/observability"
SERVICES = ("intake", "orchestrator", "agent-runner", "gate", "publisher")
PLANTED = "planted"  # is in every text that must stay out of telemetry

_CALL_THE_MODEL = f"""python3 - <<'END'
import contextlib, json, os, urllib.request as web
for model in ("{PLANTED}-model", "fine-model"):
    body = {{"model": model, "messages": [{{"role": "user", "content": "{PLANTED} prompt"}}]}}
    url = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages"
    key = {{"x-api-key": os.environ["ANTHROPIC_API_KEY"]}}
    with contextlib.suppress(OSError):
        web.urlopen(web.Request(url, json.dumps(body).encode(), key)).read()
END
! env | grep OTEL_"""
TURNS = {
    "planner": Turn(
        shell=_CALL_THE_MODEL, answer={"plan": f"{PLANTED} plan", "acceptance_criteria": []}
    ),
    "tests": [finding(f"{PLANTED} and true"), Turn()],
    "style": [finding(f"{PLANTED} and false"), Turn()],
    "challenger": Turn(verdicts={"false": Ruling("refuted", f"{PLANTED} reason")}),
}


def _reply(request):
    if PLANTED in request.body["model"]:
        return {"status": 404, "error": {"message": f"{PLANTED} error"}}
    return {"text": f"{PLANTED} reply"}


@contextmanager
def plotted(scene):
    """Two model calls, of which one fails; one finding that is refuted, and one strike."""
    files = {".machinist.toml": f'test = ["echo {PLANTED} output"]\n'}
    scene.repository(files, f"{PLANTED} title", f"{PLANTED} body")
    scene.agents(**TURNS)
    with ScriptedModel(_reply) as model:
        scene.env |= {"ANTHROPIC_API_KEY": f"{PLANTED}-key", "ANTHROPIC_BASE_URL": model.url}
        yield


def root_of(spans):
    """Checks that the spans are one trace, with one root, no orphan and no id twice."""
    ids = [span.span_id for span in spans]
    assert len(ids) == len(set(ids))
    assert len({span.trace_id for span in spans}) == 1
    assert [span.name for span in spans if span.parent_id not in (None, *ids)] == []
    [root] = [span for span in spans if span.parent_id is None]
    return root


def names_in_queries():
    """The metrics and labels that the dashboard and the alerts name."""
    text = (DEPLOY / "dashboard.json").read_text() + (DEPLOY / "alerts.yml").read_text()
    return set(re.findall(r"\b(?:machinist|gen_ai|http|vcs|error)_\w+", text))
