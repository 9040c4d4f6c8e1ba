import pytest

from machinist_intake.ci import starts


@pytest.mark.parametrize(
    ("workflow", "started"),
    [
        ("on: push", True),
        ("\ufeff'on':\r\n  push:\r\n", True),
        ("on: [issues, pull_request]", True),
        ("on: {pull_request_target: {branches: [main]}}", True),
        ("on: {push: {branches: ['machinist/**']}}", True),
        ("on: {push: {branches-ignore: [main], tags: [v1]}}", True),
        ("on: {push: {paths: [src]}}", True),
        ("on: {push: {branches: ['machinists?/**']}}", True),
        ("on: {push: {branches: ['machinist/issue-[0-9]+']}}", True),
        ("on: [unclosed", True),
        ('on: "\\UFFFFFFFF"', True),
        ("on: {push: {branches: [main]}}", False),
        ("on: {push: {tags: ['v*']}}", False),
        ("on: {issues: {types: [labeled]}, workflow_dispatch: }", False),
    ],
)
def test_which_workflows_our_branch_would_start(workflow, started):
    assert starts(workflow.encode(), "machinist/issue-1") == started
