import pytest

from machinist_telemetry.outlets import OUTLETS


class Notebook:
    """Both outlets, in memory."""

    grace_s = 10

    def __init__(self):
        self.spans, self.measurements = [], []

    def send(self, spans):
        self.spans += spans

    async def deliver(self, spans):
        self.spans += spans

    def record(self, service, metric, value, attributes):
        self.measurements.append((metric, value, set(attributes.values())))

    def values(self, metric, *labels):
        return [value for m, value, has in self.measurements if m is metric and {*labels} <= has]


@pytest.fixture
def notebook():
    with OUTLETS.leading_to(notebook := Notebook(), notebook):
        yield notebook
