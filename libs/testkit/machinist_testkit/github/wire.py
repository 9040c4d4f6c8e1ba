"""Requests and replies as plain values, so that only the server knows about sockets."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl, unquote

import msgspec
from msgspec import Struct
from msgspec.structs import replace

DOCUMENTATION_URL = "https://docs.github.com/rest"

type Json = dict[str, Any]


class Request(Struct, frozen=True):
    method: str
    target: str  # the path and the query, still encoded
    headers: Mapping[str, str] = frozendict()  # names are in lower case
    body: bytes = b""
    root: str = ""  # Enterprise Server's `/api/v3` or `/api`, which `target` then leaves out

    def below_root(self) -> Request:
        if self.raw_path == "/api/graphql":
            return replace(self, root="/api", target="/graphql")
        if self.target.startswith("/api/v3/") and self.raw_path != "/api/v3/graphql":
            return replace(self, root="/api/v3", target=self.target.removeprefix("/api/v3"))
        return self

    @property
    def raw_path(self) -> str:
        return self.target.partition("?")[0]

    @property
    def path(self) -> str:
        return unquote(self.raw_path)

    @property
    def query(self) -> dict[str, str]:
        return dict(parse_qsl(self.target.partition("?")[2], keep_blank_values=True))

    def parse[T](self, shape: type[T]) -> T:
        try:
            return msgspec.json.decode(self.body, type=shape)
        except msgspec.ValidationError as error:
            raise RefusalError(422, f"Invalid request.\n\n{error}") from error
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise RefusalError(400, "Problems parsing JSON") from error


class Reply(Struct, frozen=True):
    status: int
    headers: Mapping[str, str] = frozendict()  # names are in lower case
    body: bytes = b""


class Exchange(Struct, frozen=True):
    """One request and the reply that it got. Git's bodies are not kept."""

    request: Request
    reply: Reply
    is_git: bool = False
    is_write: bool = False
    is_storage: bool = False

    def __str__(self) -> str:
        return f"{self.request.method} {self.request.path} {self.reply.status}"


class RefusalError(Exception):
    """Ends a request with one of GitHub's error replies."""

    def __init__(
        self,
        status: int,
        message: str,
        headers: Mapping[str, str] = frozendict(),
        **details: object,
    ) -> None:
        super().__init__(f"{message}: {details}" if details else message)
        self.message = message
        document = {"message": message, "documentation_url": DOCUMENTATION_URL, **details}
        self.reply = json_reply(document, status, headers)


def json_reply(
    document: object, status: int = 200, headers: Mapping[str, str] = frozendict()
) -> Reply:
    kind = {"content-type": "application/json; charset=utf-8"}
    return Reply(status, {**kind, **headers}, msgspec.json.encode(document))


def not_found() -> RefusalError:
    return RefusalError(404, "Not Found")


def invalid(resource: str, code: str, **details: str) -> RefusalError:
    problem = {"resource": resource, "code": code, **details}
    return RefusalError(422, "Validation Failed", errors=[problem])


def check_length(resource: str, field: str, text: str | None, characters_max: int) -> None:
    if text and len(text) > characters_max:
        message = f"{field} is too long (maximum is {characters_max} characters)"
        raise invalid(resource, "custom", field=field, message=message)
