"""The assignments that the world can make: a plain one, and each with one or two twists."""

from itertools import combinations, product

from msgspec.structs import asdict, replace

from machinist_events import schema as ev
from machinist_events.issue import Bookmark, Found, Remark, Revision
from tests.core.table import BASE, ISSUE, PULL


def theirs(ledger):
    return Revision(f"theirs-{ledger.commits}", BASE)


def first(policy):
    return ev.Assigned(
        run_id="run-0", actor="a", issue=ISSUE, base_branch="main", base_sha=BASE, policy=policy
    )


def plain(ledger):
    """A person has done what the issue asked, such as reopening the pull request, and no more."""
    head = Revision(ledger.pushed, BASE) if ledger.pushed else None
    found = Found(head=head, pull=ledger.pull and PULL)
    terms = {field: getattr(ledger.terms, field) for field in ev.Assigned.__struct_fields__}
    return ev.Assigned(**terms | {"run_id": f"run-{ledger.commits}", "found": found})


def amendments(policy):
    yield replace(policy, test=("u",) if policy.test == ("t",) else ("t",))
    yield replace(policy, push_starts_ci=not policy.push_starts_ci)
    if not policy.signs_commits:
        yield replace(policy, signs_commits=True)
    if policy.attempts_max > 1:
        yield replace(policy, attempts_max=1)


def assignments(ledger, surprises):
    """Each as (its number of twists, event)."""
    usual, twists = plain(ledger), _twists(ledger)
    for count in range(1, min(2, surprises) + 1):
        for chosen in combinations(twists, count):
            changes = {field: value for twist in chosen for field, value in twist.items()}
            if len(changes) == sum(map(len, chosen)):
                yield count, _twisted(usual, changes)


def beginnings(policy):
    """Each first input as (its price in surprises, event). Any recovery costs one."""
    usual, head = first(policy), Revision("found", BASE)
    yield 0, usual
    yield 1, replace(usual, found=Found(rival_url="u"))
    yield 1, replace(usual, found=Found(head=head, pull=PULL, repairs=1))
    mark = Bookmark(branch=ISSUE.branch, pull_request=PULL.number, repairs=0, log_head="h")
    whole, remark = Found(head=head, pull=PULL), Remark(id="0", author="a", body="b")
    records = [
        *((replace(mark, repairs=repairs), whole) for repairs in range(4)),
        (replace(mark, last_heard=remark.position), whole),
        (replace(mark, branch="another"), whole),
        (replace(mark, branch=None, pull_request=None), Found()),
        (replace(mark, branch=None, pull_request=None), Found(rival_url="u")),
        (replace(mark, pull_request=None), Found(head=head)),
        (mark, replace(whole, repairs=2)),
        (mark, replace(whole, conflict_sha="tip")),
        (mark, replace(whole, pull=replace(PULL, closed=True))),
        (mark, Found(head=head)),
        (mark, Found()),
        (None, whole),
    ]
    labels = (None, "ready-for-review", "needs-human", "blocked")
    said = ((), (remark,), (replace(remark, in_review=True),))
    for (bookmark, found), rested, remarks in product(records, labels, said):
        fields = asdict(usual) | {"found": found, "remarks": remarks}
        yield 1, ev.Recovered(**fields, bookmark=bookmark, rested=rested)


def _twists(ledger):
    terms, now = ledger.terms, ledger.commits
    remark = Remark(id=str(now), author="a", body="b")
    twists = [
        {"remarks": (*terms.remarks, remark)},
        {"remarks": (*terms.remarks, replace(remark, in_review=True))},
        {"issue": replace(terms.issue, body=f"Reworded at {now}.")},
        {"base_sha": f"base-{now}"},
        {"head": theirs(ledger)},
        {"rival_url": "u"},
        *({"policy": policy} for policy in amendments(terms.policy)),
    ]
    if ledger.pushed:
        twists += [{"head": None, "conflict_sha": None}, {"conflict_sha": "tip"}]
        twists += [{"head": theirs(ledger), "repairs": ledger.repairs + 1}]
    if ledger.pull:
        twists += [{"pull": replace(PULL, closed=True)}, {"pull": None}]
    if ledger.head and not ledger.is_pushed:
        twists += [{"bundle_expired": True}, {"head": Revision(ledger.head.sha, BASE)}]
    return twists


def _twisted(event, changes):
    seen = {field: changes.pop(field) for field in Found.__struct_fields__ if field in changes}
    return replace(event, **changes, found=replace(event.found, **seen))
