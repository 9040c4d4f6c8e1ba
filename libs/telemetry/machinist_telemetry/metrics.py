"""Every metric that Machinist has. None takes an attribute that grows with issues or runs."""

from dataclasses import dataclass
from typing import Literal

from machinist_telemetry.context import current_scope
from machinist_telemetry.outlets import OUTLETS
from machinist_telemetry.spans import Attributes

_WORK_S = (1, 2.5, 5, 10, 30, 60, 120, 300, 600, 1200, 1800, 3600, 7200, 21600)
# These three are as the semantic conventions advise.
_HTTP_S = (0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10)
_MODEL_S = tuple(0.01 * 2**power for power in range(14))
_TOKENS = tuple(4**power for power in range(14))


@dataclass(frozen=True, eq=False)
class Metric:
    name: str
    kind: Literal["counter", "gauge", "histogram"]
    unit: str
    description: str
    buckets: tuple[float, ...] = ()

    def record(self, value: float, attributes: Attributes = frozendict()) -> None:
        if outlet := OUTLETS.metrics:
            scope = current_scope()
            outlet.record(scope.service if scope else None, self, value, attributes)


ISSUES = Metric("machinist.issues", "gauge", "{issue}", "Issues in each state")
QUEUE_DEPTH = Metric("machinist.queue.depth", "gauge", "{item}", "Issues or steps that wait")
QUEUE_AGE = Metric("machinist.queue.age", "gauge", "s", "How long the oldest has waited")
STAGE_DURATION = Metric(
    "machinist.stage.duration", "histogram", "s", "An issue's stay in a stage", _WORK_S
)
STEP_DURATION = Metric(
    "machinist.step.duration", "histogram", "s", "An attempt, from request to result", _WORK_S
)
STEPS = Metric("machinist.steps", "counter", "{attempt}", "Attempts at steps, by how they ended")
OUTCOMES = Metric("machinist.outcomes", "counter", "{issue}", "Issues that came to rest")
STRIKES = Metric("machinist.strikes", "counter", "{round}", "Rounds that were a strike")
FINDINGS = Metric("machinist.findings", "counter", "{finding}", "Findings, by their verdict")
TOKENS = Metric("machinist.tokens", "counter", "{token}", "Model tokens, by role")
QUOTA_REMAINING = Metric(
    "machinist.github.quota.remaining", "gauge", "{request}", "What is left of GitHub's quota"
)
QUOTA_LIMIT = Metric("machinist.github.quota.limit", "gauge", "{request}", "GitHub's whole quota")
# Other programs send these three too. Ours are those with a `machinist.upstream`.
GITHUB_DURATION = Metric(
    "http.client.request.duration", "histogram", "s", "Requests to GitHub", _HTTP_S
)
MODEL_DURATION = Metric(
    "gen_ai.client.operation.duration", "histogram", "s", "Model calls", _MODEL_S
)
MODEL_TOKENS = Metric(
    "gen_ai.client.token.usage", "histogram", "{token}", "Tokens of one model call", _TOKENS
)
