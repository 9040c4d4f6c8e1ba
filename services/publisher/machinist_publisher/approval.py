"""Answers an approval that is in the log: explains a refusal once, and takes that label off."""

import hashlib

from machinist_events.issue import Ruling
from machinist_github import state_comment
from machinist_github.client import Repository
from machinist_github.history import history_of
from machinist_screening.markdown import Markdown, render


async def answer(repository: Repository, number: int, ruling: Ruling, login: str) -> None:
    approval = ruling.approval
    if ruling.refusal:
        digest = hashlib.sha256(approval.id.encode()).hexdigest()[:16]
        marker = Markdown(f"<!-- machinist:refusal {digest} -->")
        if not state_comment.find(await repository.comments(number), login, marker):
            body = render(t"{marker}\n**Machinist refused this request.** {ruling.refusal}")
            await repository.add_comment(number, body)
    # Somebody may have put the label on afresh, and that approval has not been examined yet.
    async with repository.api.turn():
        current = (await history_of(repository, number)).labelling(approval.label)
        if current and current.id == approval.id:
            await repository.remove_label(number, approval.label)
