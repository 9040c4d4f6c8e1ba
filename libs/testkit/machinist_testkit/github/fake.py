"""A stateful GitHub on a loopback socket, for tests and the demo.

    with FakeGitHub() as github:
        shop = github.create_repository("acme/shop", {"README.md": "A shop\\n"})
        issue = shop.open_issue("Add tags")
        github.on("POST", "*/pulls").fail_after_landing()
        ...  # point a client at github.api_url with github.token
        assert len(shop.pull_requests) == 1

`enterprise_url` is the same API where Enterprise Server has it. Switches and `exchanges` see its
paths without the prefix, which is kept in `request.root`. Workflows, their runs and artifacts are
at `shop.actions`, required checks at `shop.ruleset_checks` and `shop.protection_checks`, and
`shop.requires_signed_commits` refuses a push that holds an unsigned commit.

An exception in a hook, or in the stand-in itself, is raised when the block ends.
"""

import secrets
import socket
import threading
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

from msgspec.structs import replace

from machinist_events.faults import FaultError
from machinist_testkit.github import api, git_http, storage
from machinist_testkit.github.access import USUAL_PERMISSIONS, Caller, Installed, Permissions
from machinist_testkit.github.apps import App
from machinist_testkit.github.bare import Files
from machinist_testkit.github.repository import Repository
from machinist_testkit.github.server import serving
from machinist_testkit.github.switches import QUOTA, Effect, Switch, Switchboard, quota_headers
from machinist_testkit.github.wire import Exchange, RefusalError, Reply, Request
from machinist_testkit.github.world import ACTIONS_BOT, MACHINE_USER, MAINTAINER, World, new_token

ACTIONS_APP_ID = 15368
ACTIONS_TOKEN_LIFE_S = 24 * 3600


class FakeGitHub:
    login = MACHINE_USER

    def __init__(self, host: str = "127.0.0.1") -> None:
        self._host = host

    def __enter__(self) -> Self:
        self._switches = Switchboard()
        self._exchanges: list[Exchange] = []
        self._crashes: list[BaseException] = []
        self._closing = threading.Event()
        with ExitStack() as stack:
            home = TemporaryDirectory(prefix="fake-github-", ignore_cleanup_errors=True)
            self._home = Path(stack.enter_context(home))
            listeners = [
                stack.enter_context(socket.create_server((self._host, 0))) for _ in range(2)
            ]
            self.api_url, storage_url = (
                f"http://{self._host}:{each.getsockname()[1]}" for each in listeners
            )
            self.enterprise_url = f"{self.api_url}/api/v3"
            self._world = World(self.api_url, storage_url)
            self.token = self.token_for(self.login)
            stack.enter_context(serving(listeners, self._respond))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._stack.close()
        if self._crashes:
            raise self._crashes[0]

    def create_repository(
        self,
        full_name: str = "acme/shop",
        files: Files = frozendict({"README.md": "# Shop\n"}),
        *,
        private: bool = False,
        default_branch: str = "main",
    ) -> Repository:
        """`files` is a folder, less what its .gitignore names, or contents by path.

        Content that starts with `#!` becomes an executable file.
        """
        with self._world.lock:
            if full_name.count("/") != 1 or full_name.casefold() in self._world.repositories:
                raise FaultError(
                    f"The repository name {full_name!r} is malformed or taken.",
                    "Give a new name of the form owner/name.",
                )
            self._world.user(MAINTAINER)
            repository = Repository(self._world, full_name, self._home, default_branch, private)
            repository.push(files, message="Start the project")
            self._world.repositories[full_name.casefold()] = repository
            return repository

    def token_for(self, login: str) -> str:
        return self._world.user(login).token

    def revoke_token(self, login: str = MACHINE_USER) -> None:
        """The user's token stops working; `token_for` gives their new one."""
        with self._world.lock:
            renewed = replace(self._world.user(login), token=new_token())
            self._world.users[login.casefold()] = renewed

    def fine_grained_token(self, permissions: Permissions, *, login: str = MACHINE_USER) -> str:
        """A user's token with these permissions alone. Public repositories stay readable."""
        caller = Caller(self._world.user(login).login, permissions)
        return self._world.admit(f"github_pat_{secrets.token_hex(41)}", caller)

    def create_app(
        self,
        slug: str = "machinist",
        *,
        owner: str | None = "acme",
        permissions: Permissions = USUAL_PERMISSIONS,
    ) -> App:
        """An App with `id`, `private_key` and `login`, installed on all that `owner` has.

        `app.install` adds another owner, or chosen repositories.
        """
        with self._world.lock:
            app = App(self._world, slug, permissions)
            if owner:
                app.install(owner)
            self._world.apps.append(app)
            return app

    def actions_token(
        self, repository: Repository, permissions: Permissions = USUAL_PERMISSIONS
    ) -> str:
        """A workflow's `GITHUB_TOKEN`: an installation token of `github-actions[bot]`.

        `repository.actions.may_create_pull_requests = False` stops it opening pull requests.
        """
        names = frozenset({repository.name.casefold()})
        installed = Installed(repository.owner, names, self._world.now(ACTIONS_TOKEN_LIFE_S))
        caller = Caller(self._world.user(ACTIONS_BOT).login, permissions, installed)
        return self._world.installation_token(ACTIONS_APP_ID, caller)

    def expire_installation_tokens(self) -> None:
        """Every one made so far now gets 401, Actions' own included. New ones work."""
        with self._world.lock:
            tokens = self._world.narrowed.items()
            self._world.narrowed = {token: who for token, who in tokens if not who.installed}

    def advance(self, seconds: float) -> None:
        """Moves GitHub's clock on. Its timestamps are whole seconds, so one second orders two acts.

        An App's tokens last an hour by this clock.
        """
        with self._world.lock:
            self._world.ahead_s += seconds

    def on(
        self,
        method: str = "*",
        path: str = "*",
        *,
        containing: str = "",
        skip: int = 0,
        times: int | None = 1,
    ) -> Switch:
        """Chooses requests for a fault: after `skip` matches, the next `times` (None: all).

        `method` and `path` are shell patterns, where `*` also matches `/`. The path is decoded and
        has no query. `containing` is text that the request's body must hold.
        """
        return self._switches.add(Switch(method, path, containing, skip, times))

    @property
    def exchanges(self) -> list[Exchange]:
        with self._world.lock:
            return list(self._exchanges)

    @property
    def writes(self) -> list[Exchange]:
        """Every attempt to change something, refused or not: REST, mutations and pushes."""
        return [each for each in self.exchanges if each.is_write]

    def _respond(self, request: Request) -> Reply:
        try:
            return self._play(request.below_root())
        except BaseException as crash:  # pytest.fail raises no Exception
            self._crashes.append(crash)
            return RefusalError(500, f"The stand-in or a hook failed: {crash!r}").reply

    def _play(self, request: Request) -> Reply:
        effects = self._switches.effects_on(request)
        for effect in effects:
            self._closing.wait(effect.delay_s)
            if effect.before:
                effect.before()
        with self._world.lock:
            reply = self._answer(request, effects)
            self._record(request, reply)
        for effect in effects:
            if effect.after:
                effect.after()
        return reply

    def _answer(self, request: Request, effects: list[Effect]) -> Reply:
        service = git_http if git_http.is_git(request) else api
        service = storage if storage.is_storage(request) else service
        replies = [effect.reply() for effect in effects if effect.reply]
        if all(effect.lands for effect in effects):
            try:
                replies.append(service.answer(self._world, request))
            except RefusalError as refusal:
                replies.append(refusal.reply)
        reply = replies[0]
        quota = quota_headers(QUOTA - 1, reset_in_s=3600) if service is api else {}
        return replace(reply, headers={**quota, **reply.headers})

    def _record(self, request: Request, reply: Reply) -> None:
        if git_http.is_git(request):
            bare = replace(request, body=b""), replace(reply, body=b"")
            exchange = Exchange(*bare, is_git=True, is_write=git_http.is_write(request))
        elif storage.is_storage(request):
            exchange = Exchange(request, reply, is_storage=True)
        else:
            exchange = Exchange(request, reply, is_write=api.is_write(request))
        self._exchanges.append(exchange)
