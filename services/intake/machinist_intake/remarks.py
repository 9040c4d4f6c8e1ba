"""What people with write access have said about an issue. Nobody else's words reach an agent."""

from collections.abc import Iterable, Sequence
from copy import replace
from dataclasses import dataclass
from typing import Any

import msgspec

from machinist_events.issue import Remark
from machinist_github import shapes, state_comment
from machinist_github.client import Repository
from machinist_screening.text import cut
from machinist_screening.visible import visible

_REMARK_BYTES_MAX = 64_000
_ALL_BYTES_MAX = 200_000
_LEFT_OUT = "up-to-"


@dataclass(frozen=True)
class Said:
    user: shapes.User | None
    remark: Remark


def _said(user: shapes.User | None, **fields: Any) -> Said:
    return Said(user, Remark(author=user.login if user else "", **fields))


def in_comments(comments: Iterable[shapes.Comment]) -> list[Said]:
    return [
        _said(each.user, id=f"comment-{each.id}", body=each.body, at=each.updated_at)
        for each in comments
        if not state_comment.is_marked(each)
    ]


def in_reviews(reviews: Iterable[shapes.Review], *states: str) -> list[Said]:
    bare = {"CHANGES_REQUESTED": "Requested changes."}  # its threads say which
    return [
        _said(
            each.user,
            id=f"review-{each.id}",
            body=(each.body or "").strip() or bare.get(each.state, ""),
            at=each.submitted_at or "",
            in_review=True,
        )
        for each in reviews
        if each.state in states
    ]


async def on_pull(repository: Repository, number: int) -> list[Said]:
    reviews = in_reviews(await repository.reviews(number), "CHANGES_REQUESTED", "COMMENTED")
    threads = [
        _said(
            each.author,
            id=f"thread-{each.id}",
            body=each.body,
            at=each.created_at,
            in_review=True,
            path=each.path,
            line=each.line,
        )
        for each in await repository.unresolved_threads(number)
    ]
    return in_comments(await repository.comments(number)) + reviews + threads


async def by_writers(repository: Repository, said: Iterable[Said]) -> list[Remark]:
    """Oldest first. Past the limit, one remark of ours stands for all the older ones."""
    writers: dict[str, bool] = {}
    remarks: list[Remark] = []
    room_bytes = _ALL_BYTES_MAX
    for each in sorted(said, key=lambda each: each.remark.at)[::-1]:
        if each.user is None or each.user.type == "Bot":
            continue
        author = each.user.login
        if author not in writers:
            writers[author] = await repository.may_write(author)
        if writers[author] and (body := visible(each.remark.body).strip()):
            remark = replace(each.remark, body=cut(body, _REMARK_BYTES_MAX))
            room_bytes -= len(msgspec.json.encode(remark))  # what it takes in the log
            if room_bytes < 0:
                remarks.append(_in_place_of(remark))
                break
            remarks.append(remark)
    return remarks[::-1]


def unheard(said: Iterable[Said], heard: Sequence[Remark]) -> list[Said]:
    """What was left out counts as heard, or it would be news at every poll."""
    ids = {remark.id for remark in heard}
    cuts = [remark.at for remark in heard if remark.id.startswith(_LEFT_OUT)]
    return [
        each
        for each in said
        if each.remark.id not in ids and all(each.remark.at > at for at in cuts)
    ]


def _in_place_of(newest: Remark) -> Remark:
    body = f"[The comments up to {newest.at} are left out, because there are too many.]"
    return Remark(id=f"{_LEFT_OUT}{newest.id}", author="Machinist", body=body, at=newest.at)
