"""Our own bare copy of a repository. Every process of a home shares it; no sandbox sees it."""

import base64
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from machinist_config.locks import locked
from machinist_events.blobs import Blobs
from machinist_events.faults import FaultError
from machinist_events.issue import Revision
from machinist_events.story import Story
from machinist_git.command import Git, GitError
from machinist_git.objects import Objects


class Tokens(Protocol):
    async def __call__(self, repository: str, refused: str | None = None, /) -> str | None:
        """The token to use now, if any. `refused` is one that the server has just turned down."""


_WRITER_WAIT_S = 3600


@dataclass(frozen=True)
class Mirror:
    objects: Objects
    url: str
    _repository: str
    _token: Tokens

    @property
    def git_dir(self) -> Path:
        return self.objects.git.git_dir

    async def fetch(self, *branches: str) -> dict[str, str]:
        """The tips of those of these branches that exist, with their history."""
        tips = await self.tips(*branches)
        if missing := await self.missing(*tips.values()):
            names = {sha: name for name, sha in tips.items()}
            await self._fetch(*(f"+refs/heads/{names[sha]}:refs/seen/{sha}" for sha in missing))
        for sha in missing:
            await self.require(sha)  # the branch may have been rewritten meanwhile
        return tips

    async def tips(self, *branches: str) -> dict[str, str]:
        refs = {f"refs/heads/{branch}": branch for branch in branches}
        listing = await self._remote("ls-remote", "--heads", "--", self.url, *refs)
        rows = (row.partition("\t") for row in listing.split("\n"))
        return {refs[ref]: sha for sha, _, ref in rows if ref in refs}

    async def missing(self, *shas: str) -> list[str]:
        """Nothing is ever pruned, so a commit that was found is marked and not sought again."""
        unknown = [sha for sha in shas if not (self.git_dir / "held" / sha).exists()]
        missing = await self.objects.missing(*unknown) if unknown else []
        for sha in set(unknown).difference(missing):
            self.mark_held(sha)
        return missing

    def mark_held(self, sha: str) -> None:
        (self.git_dir / "held").mkdir(exist_ok=True)
        (self.git_dir / "held" / sha).touch()

    async def require(self, sha: str) -> None:
        if await self.missing(sha):
            await self._fetch(f"+{sha}:refs/seen/{sha}")

    async def head_of(self, story: Story) -> tuple[Revision, str] | None:
        """The story's branch as it stands, and the tip of its base; None if the branch is gone."""
        branch, base = story.issue.branch, story.base_branch
        tips = await self.fetch(base, branch)
        head = await self.revision(tips, branch, base)
        return (head, tips[base]) if head else None

    async def commits_of(self, head: Revision) -> set[str]:
        """The head, and what else it has that the base branch lacks."""
        listed = await self.objects.git.word("rev-list", f"{head.base_sha}..{head.sha}")
        return {head.sha, *listed.split()}

    async def revision(self, tips: dict[str, str], branch: str, base: str) -> Revision | None:
        if branch not in tips:
            return None
        if base not in tips:
            raise FaultError(f"The base branch {base} no longer exists", "See that it was meant.")
        return Revision(tips[branch], await self.objects.merge_base(tips[base], tips[branch]))

    async def push(self, sha: str, branch: str) -> None:
        """Never forced: a commit that somebody else has pushed makes it fail."""
        await self._remote("push", "--porcelain", "--", self.url, f"{sha}:refs/heads/{branch}")

    async def _fetch(self, *refspecs: str) -> None:
        options = ("-q", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules")
        async with _alone_in(self.git_dir):
            await self._remote("fetch", *options, "--", self.url, *refspecs)

    async def _remote(self, *args: str) -> str:
        """The token is asked for each time, because an App's lasts only an hour."""
        token = await self._token(self._repository)
        try:
            return await self._bearing(token).word(*args)
        except GitError as error:
            if not (token and error.is_unauthorized):
                raise
            if (renewed := await self._token(self._repository, token)) == token:
                raise
        return await self._bearing(renewed).word(*args)

    def _bearing(self, token: str | None) -> Git:
        config: dict[str, str] = {}
        if token:
            login = base64.b64encode(f"x-access-token:{token}".encode()).decode()
            config["http.extraHeader"] = f"Authorization: Basic {login}"
        return Git(self.git_dir, frozendict(config))


@dataclass(frozen=True)
class Mirrors:
    folder: Path
    token: Tokens
    author: frozendict[str, str] = frozendict()  # git's settings for the commits that we make

    async def open(self, repository: str, url: str) -> Mirror:
        git_dir = self.folder / f"{repository.lower()}.git"
        if not (git_dir / "made").exists():
            git_dir.mkdir(parents=True, exist_ok=True)
            async with _alone_in(git_dir):
                await Git(git_dir)("init", "-q", "--bare", "--template=")
                (git_dir / "made").touch()
        return Mirror(Objects(Git(git_dir, self.author)), url, repository, self.token)

    async def for_story(self, story: Story, blobs: Blobs) -> Mirror:
        """A mirror that holds the story's base and head, pushed or not."""
        mirror = await self.open(story.issue.repository, story.issue.clone_url)
        head = story.revision
        for sha in await mirror.missing(story.base_sha, head.base_sha, head.sha):
            if sha == head.sha and head.bundle and sha != story.pushed_sha:  # blobs can expire
                await mirror.objects.take_in(await blobs.get(head.bundle))
            await mirror.require(sha)
        return mirror


@asynccontextmanager
async def _alone_in(git_dir: Path) -> AsyncIterator[None]:
    async with locked(git_dir / "writer", shared=False, wait_s=_WRITER_WAIT_S):
        for left_by_a_killed_git in (*git_dir.glob("*.lock"), *git_dir.glob("refs/seen/*.lock")):
            left_by_a_killed_git.unlink(missing_ok=True)
        yield
