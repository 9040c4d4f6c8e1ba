"""One whole `machinist run`, as a collector sees it."""

import re
from importlib import import_module
from pkgutil import iter_modules

from opentelemetry.semconv._incubating import attributes as conventions

from machinist_testkit.model_dialects import TOKENS_PER_CALL
from tests.telemetry.plot import PLANTED, SERVICES, names_in_queries, plotted, root_of
from tests.telemetry.receiver import receiving


def test_a_run_is_one_trace_with_its_metrics_and_nothing_private(scene):
    with receiving() as receiver, plotted(scene):
        scene.env |= receiver.env | {"OTEL_EXPORTER_OTLP_HEADERS": f"key={PLANTED}-header"}
        scene.run().exits(0)
    check_trace(receiver.spans, scene)
    check_conventions(receiver)
    check_counts(receiver)
    assert names_in_queries() - names_in_prometheus(receiver.points) == set()
    sent = b"".join(body for _, body in receiver.bodies)
    assert PLANTED.encode() not in sent
    assert scene.github.token.encode() not in sent


def check_trace(spans, scene):
    assert root_of(spans).attributes["vcs.change.id"] == str(scene.pull.number)
    assert {span.service for span in spans} == {f"machinist-{each}" for each in SERVICES}
    names = [span.name for span in spans]
    assert names.count("queue wait") == len(scene.requested())
    for role in ("planner", "implementer", "reviewer.security", "challenger", "fixer", "scribe"):
        assert f"invoke_agent {role}" in names

    def lineage(name):
        by_id = {span.span_id: span for span in spans}
        line = [next(span for span in spans if span.name == name)]
        while line[-1].parent_id:
            line.append(by_id[line[-1].parent_id])
        return [span.name for span in line[1:-1]]

    agent = ["process machinist.work.agent-runner", "step planner"]
    assert lineage("chat fine-model") == lineage("chat") == ["invoke_agent planner", *agent]
    assert lineage("gate head") == ["process machinist.work.gate", "step gate"]
    assert lineage("POST /repos/{owner}/{repo}/pulls")[-1] == "step open"
    assert lineage("POST /repos/{owner}/{repo}/issues/{id}/comments") == ["show"]
    assert {"admit", "sandbox start", "stage verifying", "watch"} <= set(names)


def check_conventions(receiver):
    known = {
        value
        for module in iter_modules(conventions.__path__)
        for name, value in vars(import_module(f"{conventions.__name__}.{module.name}")).items()
        if name.isupper()
    }
    used = {key for each in (*receiver.spans, *receiver.points) for key in each.attributes}
    assert {key for key in used if not key.startswith("machinist.")} - known == set()


def check_counts(receiver):
    total = receiver.total
    assert total("machinist.outcomes") == total("machinist.outcomes", "ready-for-review") == 1
    assert (total("machinist.strikes"), total("machinist.findings")) == (1, 2)
    assert total("machinist.findings", "reviewer.tests", "confirmed") == 1
    assert total("machinist.findings", "reviewer.style", "refuted") == 1
    assert total("machinist.tokens", "planner") == TOKENS_PER_CALL.total
    assert total("gen_ai.client.operation.duration", "404") == 1
    assert total("machinist.step.duration", "gate") == 2
    assert total("machinist.github.quota.remaining", "acme") > 0


def names_in_prometheus(points):
    """tests/real asks a real database."""
    endings = {"sum": ["_total"], "gauge": [""], "histogram": ["_bucket", "_count", "_sum"]}
    names = set()
    for point in points:
        metric = point.metric
        stem = metric.name + ("_seconds" if metric.unit == "s" else "")
        names |= {*point.attributes, *(stem + end for end in endings[metric.WhichOneof("data")])}
    return {re.sub(r"\W", "_", name) for name in names}
