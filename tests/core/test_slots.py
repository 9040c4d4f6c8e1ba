from copy import replace

from machinist_events.issue import IssueRef
from machinist_events.status import Status
from machinist_orchestrator.core.slots import line_for_slots
from tests.core.table import assigned

WORKING = Status.of(assigned().run)


def waiting(queue):
    return {
        IssueRef(name, n): replace(WORKING, label="machinist:queued", priority=p, run=f"{n:03}")
        for n, (name, p) in enumerate(queue)
    }


def turns(*queue, slots):
    """The order in which issues, given as (repository, priority), start; the oldest ends first."""
    statuses = waiting(queue)
    started, last_turns = [], {}
    while statuses:
        if issue := next(line_for_slots(statuses, slots, last_turns), None):
            started.append(issue)
            statuses[issue], last_turns[issue.repository] = WORKING, len(started)
            assert list(statuses.values()).count(WORKING) <= slots
        else:
            del statuses[next(each for each in started if each in statuses)]
    return [issue.number for issue in started]


def test_a_busy_repository_does_not_starve_a_quiet_one():
    queue = [("a/busy", 2)] * 4 + [("a/quiet", 2)] * 2
    assert turns(*queue, slots=1) == turns(*queue, slots=3) == [0, 4, 1, 5, 2, 3]


def test_priority_comes_first():
    assert turns(("a/a", 3), ("a/b", 2), ("a/a", 0), ("a/a", 0), slots=1) == [2, 3, 1, 0]


def test_an_issue_at_rest_holds_no_slot():
    resting, queued = (replace(WORKING, label=f"machinist:{x}") for x in ("blocked", "queued"))
    statuses = {IssueRef("a/a", 1): resting, IssueRef("a/a", 2): queued}
    assert list(line_for_slots(statuses, 1, {})) == [IssueRef("a/a", 2)]


def line(*queue, under_way=(), last_turns=frozendict()):
    statuses = waiting([(name, 2) for name in queue])
    statuses |= {IssueRef(name, 100 + n): WORKING for n, name in enumerate(under_way)}
    return "".join(issue.repository for issue in line_for_slots(statuses, 20, last_turns))


def test_a_repository_with_fewer_issues_under_way_catches_up_first():
    assert line(*"aabbbb", under_way="aa") == "bbabab"


def test_of_equal_repositories_the_one_served_longest_ago_comes_first():
    assert line(*"abc", last_turns={"a": 2, "b": 1}) == "cba"
    assert line(*"abb", under_way="a", last_turns={"a": 5}) == "bab"


def test_several_free_slots_are_given_out_as_they_would_be_one_by_one():
    queue = [("a/busy", 2)] * 3 + [("a/quiet", 2), ("a/other", 2), ("a/quiet", 3), ("a/busy", 0)]
    for slots in (1, 4, 7, 9):
        given = [issue.number for issue in line_for_slots(waiting(queue), slots, {})]
        assert given == turns(*queue, slots=slots)[:slots]
