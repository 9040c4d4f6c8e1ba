"""Whether a person has ended the work on an issue."""

from machinist_events.schema import Closed
from machinist_events.story import Story
from machinist_github.client import Repository
from machinist_github.errors import GitHubError
from machinist_github.shapes import Pull


async def closure_of(repository: Repository, story: Story) -> tuple[Closed | None, Pull | None]:
    """What has been closed, if anything, and the pull request as it stands."""
    pull = await repository.pull(story.pull.number) if story.pull else None
    if pull and pull.state != "open":
        merged_by = pull.merged_by.login if pull.merged_by else None
        return Closed(what="pull request", merged_by=merged_by), pull
    try:
        is_open = (await repository.issue(story.issue.number)).state == "open"
    except GitHubError as error:
        if error.status in (301, 404):
            await repository.about()  # or it is the repository that has moved, or our access gone
        elif not error.is_gone:
            raise
        is_open = False
    return (None if is_open else Closed(what="issue")), pull
