import re
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def test_each_failure_names_a_test_that_exists():
    lines = (DOCS / "failures.md").read_text().splitlines()
    rows = [line for line in lines if line.startswith("| ") and not line.startswith("| Failure")]
    assert len(rows) >= 30
    for row in rows:
        named = re.findall(r"\[`(test_\w+)`\]\(([^)]+)\)", row)
        assert len(named) == row.count("`test_") > 0, row
        for name, file in named:
            assert f"def {name}(" in (DOCS / file).read_text(), f"{file} has no {name}"
