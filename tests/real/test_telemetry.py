"""Telemetry in backends that others wrote, and through the deaths of processes and collectors."""

import asyncio
import json
import socket
import subprocess
from contextlib import suppress

import pytest
import yaml

from machinist_cli.home import Home
from machinist_config import settings
from machinist_events.issue import IssueRef
from machinist_orchestrator.telemetry.chronicle import Chronicle
from machinist_testkit.agent.script import Turn
from tests.managed.conftest import LABEL, site, until_labelled  # noqa: F401
from tests.managed.test_fleet import sleeping_under
from tests.real.telemetry_backends import phoenix, program, query, spans_in, victoria
from tests.scene import wait_for
from tests.telemetry.plot import (
    DEPLOY,
    PLANTED,
    SERVICES,
    TURNS,
    names_in_queries,
    plotted,
    root_of,
)
from tests.telemetry.receiver import receiving

IN_ORDER = sorted(SERVICES, key="orchestrator".__ne__)  # which makes the streams, so comes first
STALLED = TURNS | {"implementer": Turn(shell="sleep 600")}


def serve(site, service):  # noqa: F811
    if service == "intake":
        return site.start("serve", service)
    return site.scene.start("serve", service).says("Serving")


def stop(*processes):
    for process in processes:
        process.popen.terminate()
    for process in processes:
        process.exits(0)


def is_told(scene):
    """Between the collector's answer and the mark, a kill would have some spans sent again."""

    async def look():
        ref = IssueRef(scene.repo.full_name, scene.issue.number)
        async with Home(scene.home, settings.load(scene.home)).bus(ref) as bus:
            return await Chronicle(bus).mark(ref.key) == (await bus.log.read(ref)).end.tip.seq

    return asyncio.run(look())


def dashboard_queries():
    panels = json.loads((DEPLOY / "dashboard.json").read_text())["panels"]
    targets = [target for panel in panels for target in panel.get("targets", ())]
    return [target["expr"].replace("$__range", "1h") for target in targets]


def is_whole(spans):
    with suppress(AssertionError, ValueError):
        return root_of(spans)


@pytest.mark.timeout(600)
def test_phoenix_shows_five_processes_as_one_trace_and_the_metrics_fill_the_dashboard(site):  # noqa: F811
    scene = site.scene
    with phoenix(scene.folder) as traces, victoria(scene.folder) as metrics, plotted(scene):
        scene.env |= {
            "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": f"{traces.base_url}/v1/traces",
            "OTEL_EXPORTER_OTLP_METRICS_ENDPOINT": f"{metrics.base_url}/opentelemetry/v1/metrics",
            "OTEL_METRIC_EXPORT_INTERVAL": "500",
        }
        # It calls the model too, because a rate needs a series to grow after it has appeared.
        failing = Turn(shell=f"{TURNS['planner'].shell}\necho {PLANTED} fault >&2; false")
        scene.agents(**TURNS, scribe=failing)
        processes = [serve(site, service) for service in IN_ORDER]
        scene.issue.add_label(LABEL)
        wait_for(lambda: scene.events("step.failed"))
        scene.agents(**TURNS)
        until_labelled(scene.issue, "ready-for-review")
        processes[0].says("ready-for-review")
        wait_for(lambda: is_told(scene))
        stop(*processes)

        attempts = len(scene.requested())
        wait_for(
            lambda: sum("process machinist.work" in s.name for s in spans_in(traces)) == attempts
        )
        root = wait_for(lambda: is_whole(spans_in(traces)))
        # Phoenix keeps no resource, so each service is known by a span that only it makes.
        marks = {"admit", "step planner", "chat fine-model", "gate head", "show"}
        assert marks <= {span.name for span in spans_in(traces)}

        [ready] = [p for p in processes[0].stderr.splitlines() if "ready-for-review" in p]
        assert json.loads(ready)["trace_id"] == root.trace_id
        for process in processes:
            assert all(json.loads(line)["message"] for line in process.stderr.splitlines())
            assert PLANTED not in process.stderr

        series = [each["metric"] for each in query(metrics, '{__name__=~".+"}')]
        known = {name for each in series for name in (each["__name__"], *each)}
        assert names_in_queries() - known == set()
        for expression in dashboard_queries():
            assert query(metrics, expression), expression
        for rule in yaml.safe_load((DEPLOY / "alerts.yml").read_text())["groups"][0]["rules"]:
            assert query(metrics, rule["expr"]) == [], rule["alert"]


@pytest.mark.parametrize("end", ["kill", "terminate"])
def test_the_trace_stays_whole_when_all_five_processes_end_and_come_back(site, end):  # noqa: F811
    scene = site.scene
    with receiving() as receiver, plotted(scene):
        scene.env |= receiver.env | {"OTEL_BSP_SCHEDULE_DELAY": "50"}
        scene.agents(**STALLED)
        first = {service: serve(site, service) for service in IN_ORDER}
        scene.issue.add_label(LABEL)
        wait_for(lambda: sleeping_under(first["agent-runner"]))
        wait_for(lambda: "chat" in {span.name for span in receiver.spans})
        wait_for(lambda: is_told(scene))
        for process in first.values():
            getattr(process.popen, end)()
        for process in first.values():
            process.popen.wait(60)
        scene.agents(**TURNS)
        second = [serve(site, service) for service in IN_ORDER]
        until_labelled(scene.issue, "ready-for-review")
        wait_for(lambda: any(span.parent_id is None for span in receiver.spans))
        stop(*second)
    root_of(receiver.spans)
    assert {span.service for span in receiver.spans} == {f"machinist-{s}" for s in SERVICES}
    assert sum(span.name.startswith("step ") for span in receiver.spans) == len(scene.requested())
    assert receiver.total("machinist.outcomes") == receiver.total("machinist.strikes") == 1


def test_no_question_and_no_error_of_githubs_is_in_the_spans_or_the_collected_logs(site):  # noqa: F811
    scene = site.scene
    asking = {"plan": "None.", "acceptance_criteria": [], "question": f"{PLANTED} question?"}
    scene.agents(planner=Turn(answer=asking))
    scene.github.on("POST", "*/issues/1/comments").fail(422, f"{PLANTED} refusal")
    with receiving() as receiver:
        scene.env |= receiver.env
        processes = [serve(site, service) for service in IN_ORDER]
        scene.issue.add_label(LABEL)
        until_labelled(scene.issue, "needs-human")
        processes[0].says("needs-human")
        wait_for(lambda: is_told(scene))
        stop(*processes)
    assert root_of(receiver.spans).attributes["machinist.cause"] == "question"
    assert "422" in {span.attributes.get("error.type") for span in receiver.spans}
    assert not any(PLANTED.encode() in body for _, body in receiver.bodies)
    assert not any(PLANTED in process.stderr for process in processes)
    kept = (scene.home / "machinist.log").read_text()
    assert f"{PLANTED} question" in kept
    assert f"{PLANTED} refusal" in kept


def test_a_run_that_is_killed_and_resumed_is_one_trace_over_grpc(scene):
    with receiving("grpc") as receiver, plotted(scene):
        scene.env |= receiver.env | {"OTEL_BSP_SCHEDULE_DELAY": "50"}
        scene.agents(**STALLED)
        killed = scene.run()
        wait_for(lambda: sleeping_under(killed))
        wait_for(lambda: "chat" in {span.name for span in receiver.spans})
        wait_for(lambda: is_told(scene))
        killed.popen.kill()
        scene.agents(**TURNS)
        scene.run().exits(0)
        root_of(receiver.spans)
        scene.run().exits(0)
    root_of(receiver.spans)
    assert [span.name for span in receiver.spans].count("admit") == 2
    assert receiver.total("machinist.outcomes") == 1


def test_a_run_ends_as_usual_though_its_collector_never_answers(scene):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        scene.env |= {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{silent.getsockname()[1]}",
            "OTEL_EXPORTER_OTLP_TIMEOUT": "1000000",  # far longer than a test may take
        }
        scene.run().exits(0)
        silent.settimeout(0)
        with silent.accept()[0] as attempt:
            assert attempt.recv(15) == b"POST /v1/traces"


@pytest.mark.parametrize("command", ["check rules alerts.yml", "test rules alerts.test.yml"])
def test_promtool_passes_the_alerts(command):
    subprocess.run([program("promtool", "metrics"), *command.split()], cwd=DEPLOY, check=True)


def test_promtool_finds_the_dashboards_queries_to_be_promql():
    rules = [{"record": f"q{n}", "expr": each} for n, each in enumerate(dashboard_queries())]
    checked = subprocess.check_output(
        [program("promtool", "metrics"), "check", "rules"],
        input=yaml.safe_dump({"groups": [{"name": "dashboard", "rules": rules}]}),
        text=True,
    )
    assert f"{len(rules)} rules found" in checked
