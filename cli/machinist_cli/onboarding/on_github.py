"""`doctor`'s checks of the token and of each repository. They only read."""

from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from pathlib import Path

from machinist_cli.home import Home
from machinist_cli.onboarding import labels
from machinist_cli.onboarding.checkup import Checkup, Line
from machinist_cli.onboarding.scope import covers, repositories_of
from machinist_cli.terminal import say
from machinist_config import repository
from machinist_config.repository import RepositorySettings
from machinist_events.faults import FaultError
from machinist_events.policy import Environment
from machinist_git.mirror import Mirrors
from machinist_github import shapes
from machinist_github.errors import GitHubError
from machinist_github.session import GitHub, open_github
from machinist_intake.policy import configured, environment_at

SUBJECTS = ("permissions", "test command", "labels")


async def check_github(
    checkup: Checkup, home: Home, clone: Path | None, *, is_named: bool
) -> list[Environment]:
    """Returns what each repository needs of a sandbox."""
    config = home.settings.github
    async with AsyncExitStack() as stack:
        with checkup.check("token") as line:
            github = await stack.enter_async_context(open_github(config, "write", say))
            checkup.held += github.secrets
            line.text = f"{await github.login()} on {config.api_url}"
        if "token" in checkup.failures:
            checkup.skip("it takes a working token", *SUBJECTS)
            return []
        visit = _Visit(checkup, home, github)
        names = _repositories(checkup, home, clone, is_named=is_named)
        for name in names:
            await (visit.owner(name) if name.endswith("/*") else visit.repository(name))
        if not names:
            checkup.skip("no repository is configured, and this is no clone of one", *SUBJECTS)
        return visit.environments


def _repositories(checkup: Checkup, home: Home, clone: Path | None, *, is_named: bool) -> list[str]:
    """The configured ones, and the clone's unless we merely happen to be standing in it."""
    names = list(home.settings.github.repositories.values())
    if clone:
        is_meant = is_named or not names or (clone / repository.FILE).exists()
        try:
            own = repositories_of(str(clone), home.settings)[0]
            names += [own] if is_meant or covers(names, own) else []
        except FaultError:
            if is_named:
                with checkup.check("permissions"):
                    raise
    return list({name.casefold(): name for name in names}.values())


@dataclass
class _Visit:
    checkup: Checkup
    home: Home
    github: GitHub
    environments: list[Environment] = field(default_factory=list)

    async def owner(self, pattern: str) -> None:
        with self.checkup.check(f"permissions ({pattern})") as line:
            if not (names := await self.github.repositories_of(pattern.removesuffix("/*"))):
                raise FaultError(
                    "The token can write to no repository of that owner",
                    "Give it access, or correct [github.repositories].",
                )
            line.text = f"write access to {len(names)}; check one in full with --repo"

    async def repository(self, name: str) -> None:
        permissions, test, labelled = (f"{subject} ({name})" for subject in SUBJECTS)
        about = None
        with self.checkup.check(permissions) as line:
            about = await self._about(name)
            await self._permissions(about, line)
        if about is None:
            self.checkup.skip("the repository cannot be read", test, labelled)
            return
        with self.checkup.check(test) as line:
            await self._test_command(about, line)
        with self.checkup.check(labelled) as line:
            await self._labels(name, line)

    async def _about(self, name: str) -> shapes.Repository:
        try:
            return await self.github.repository(name).about()
        except GitHubError as error:
            if error.status != 404:
                raise
            raise FaultError(
                f"{name} was not found", "Check the name, and that the token can see it."
            ) from error

    async def _permissions(self, about: shapes.Repository, line: Line) -> None:
        name = about.full_name
        if about.archived:
            raise FaultError(f"{name} is archived", "Unarchive it.")
        if self.github.is_personal and about.permissions and not about.permissions.push:
            raise FaultError(f"The token cannot write to {name}", "Use a token with write access.")
        # A role says nothing of a narrowed token. GitHub's refusal names the missing permission.
        there = self.github.repository(name)
        for listing in ("issues", "pulls"):
            await there.api.get(f"{there.path}/{listing}?per_page=1", object)
        line.text = "write access" if self.github.is_personal else "the App has access"

    async def _test_command(self, about: shapes.Repository, line: Line) -> None:
        name, base, settings = about.full_name, about.default_branch, self.home.settings
        mirrors = Mirrors(self.home.path / "git", self.github.git_token)
        mirror = await mirrors.open(name, about.clone_url)
        if not (tip := (await mirror.fetch(base)).get(base)):
            raise FaultError(f"{name} has no commit on {base}", "Push one.")
        self.environments.append(
            await environment_at(mirror.objects, tip, name, settings, RepositorySettings())
        )
        [data] = await mirror.objects.contents([f"{tip}:{repository.FILE}"])
        committed = repository.read(data, f"{repository.FILE} in {name}")
        chosen = configured(settings, name).over(committed)
        if not (commands := list(filter(str.strip, chosen.test or ()))):
            raise FaultError(
                f"There is none on {base}",
                f"Set `test`, as `machinist init` does, then commit and push {repository.FILE}.",
            )
        line.text = "; ".join(commands)

    async def _labels(self, name: str, line: Line) -> None:
        line.text = "all there"
        # No run fails for want of one: a label is made when it is first used.
        if missing := await labels.missing(self.github.repository(name), self.home.settings):
            line.text = f"Missing {', '.join(missing)}. Run `machinist init` in a clone."
            line.mark = "note"
