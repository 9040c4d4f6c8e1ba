import re

from machinist_telemetry import metrics
from tests.telemetry.plot import DEPLOY

PAGE = (DEPLOY.parents[1] / "docs/observability.md").read_text()


def test_the_reference_names_every_metric():
    names = {each.name for each in vars(metrics).values() if isinstance(each, metrics.Metric)}
    first_cells = " ".join(
        re.findall(r"^\| (.+?) \| (?:gauge|counter|histogram)", PAGE, re.MULTILINE)
    )
    assert set(re.findall(r"`(.+?)`", first_cells)) == names


def test_the_runbook_has_a_row_for_every_alert():
    alerts = re.findall(r"alert: (\w+)", (DEPLOY / "alerts.yml").read_text())
    assert re.findall(r"^\| `(Machinist\w+)`", PAGE, re.MULTILINE) == alerts
