"""What people with write access have said about an issue. Nobody else's words reach an agent."""

from collections.abc import Iterable
from dataclasses import dataclass

from machinist_events.issue import Remark
from machinist_github import shapes, state_comment
from machinist_github.client import Repository
from machinist_screening.text import cut
from machinist_screening.visible import visible

_REMARK_BYTES_MAX = 64_000
_ALL_BYTES_MAX = 200_000


@dataclass(frozen=True)
class Said:
    id: str
    user: shapes.User | None
    body: str
    at: str
    path: str | None = None
    line: int | None = None


def in_comments(comments: Iterable[shapes.Comment]) -> list[Said]:
    return [
        Said(f"comment-{comment.id}", comment.user, comment.body, comment.updated_at)
        for comment in comments
        if not state_comment.is_marked(comment)
    ]


async def on_pull(repository: Repository, number: int) -> list[Said]:
    reviews = [
        Said(f"review-{review.id}", review.user, review.body or "", review.submitted_at or "")
        for review in await repository.reviews(number)
        if review.state in ("CHANGES_REQUESTED", "COMMENTED")
    ]
    threads = [
        Said(f"thread-{each.id}", each.author, each.body, each.created_at, each.path, each.line)
        for each in await repository.unresolved_threads(number)
    ]
    return in_comments(await repository.comments(number)) + reviews + threads


async def by_writers(repository: Repository, said: Iterable[Said]) -> dict[Remark, str]:
    """Each remark with its time, oldest first. Past the limit the oldest are cut, and say so."""
    writers: dict[str, bool] = {}
    remarks: list[tuple[Remark, str]] = []
    room_bytes = _ALL_BYTES_MAX
    for each in sorted(said, key=lambda each: each.at)[::-1]:
        if each.user is None or each.user.type == "Bot":
            continue
        author = each.user.login
        if author not in writers:
            writers[author] = await repository.may_write(author)
        if writers[author] and (body := visible(each.body).strip()):
            body = cut(body, _REMARK_BYTES_MAX if room_bytes > 0 else 200)
            room_bytes -= len(body.encode())
            remark = Remark(id=each.id, author=author, body=body, path=each.path, line=each.line)
            remarks.append((remark, each.at))
    return dict(reversed(remarks))
