"""A stateful GitHub on a loopback socket, for tests and the demo.

    with FakeGitHub() as github:
        shop = github.create_repository("acme/shop", {"README.md": "A shop\\n"})
        issue = shop.open_issue("Add tags")
        github.on("POST", "*/pulls").fail_after_landing()
        ...  # point a client at github.api_url with github.token
        assert len(shop.pull_requests) == 1

An exception in a hook, or in the stand-in itself, is raised when the block ends.
"""

import socket
import threading
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

from msgspec.structs import replace

from machinist_events.faults import FaultError
from machinist_testkit.github import api, git_http
from machinist_testkit.github.bare import Files
from machinist_testkit.github.repository import Repository
from machinist_testkit.github.server import serving
from machinist_testkit.github.switches import QUOTA, Effect, Switch, Switchboard, quota_headers
from machinist_testkit.github.wire import Exchange, RefusalError, Reply, Request
from machinist_testkit.github.world import MACHINE_USER, MAINTAINER, World, new_token


class FakeGitHub:
    login = MACHINE_USER

    def __enter__(self) -> Self:
        self._switches = Switchboard()
        self._exchanges: list[Exchange] = []
        self._crashes: list[BaseException] = []
        self._closing = threading.Event()
        with ExitStack() as stack:
            home = TemporaryDirectory(prefix="fake-github-", ignore_cleanup_errors=True)
            self._home = Path(stack.enter_context(home))
            listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            self.api_url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            self._world = World(self.api_url)
            self.token = self.token_for(self.login)
            stack.enter_context(serving(listener, self._respond))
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
            return self._play(request)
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
        is_git = git_http.is_git(request)
        replies = [effect.reply() for effect in effects if effect.reply]
        if all(effect.lands for effect in effects):
            try:
                replies.append((git_http if is_git else api).answer(self._world, request))
            except RefusalError as refusal:
                replies.append(refusal.reply)
        reply = replies[0]
        quota = {} if is_git else quota_headers(QUOTA - 1, reset_in_s=3600)
        return replace(reply, headers={**quota, **reply.headers})

    def _record(self, request: Request, reply: Reply) -> None:
        if git_http.is_git(request):
            bare = replace(request, body=b""), replace(reply, body=b"")
            exchange = Exchange(*bare, is_git=True, is_write=git_http.is_write(request))
        else:
            exchange = Exchange(request, reply, is_write=api.is_write(request))
        self._exchanges.append(exchange)
