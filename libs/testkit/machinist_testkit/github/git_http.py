"""Git's smart HTTP protocol, served by `git http-backend` once access has been checked."""

import base64
import re
from email.parser import BytesHeaderParser

from machinist_testkit.github.access import Caller
from machinist_testkit.github.repository import Repository
from machinist_testkit.github.wire import RefusalError, Reply, Request
from machinist_testkit.github.world import World

GIT_PATH = re.compile(r"/([^/]+/[^/]+?)(?:\.git)?/(info/refs|git-upload-pack|git-receive-pack)")
PROBE = b"0000"  # git sends this empty request before a large push, to try its credentials


def is_git(request: Request) -> bool:
    return GIT_PATH.fullmatch(request.path) is not None


def is_write(request: Request) -> bool:
    return request.path.endswith("/git-receive-pack") and request.body != PROBE


def answer(world: World, request: Request) -> Reply:
    ((full_name, endpoint),) = GIT_PATH.findall(request.path)
    service = request.query.get("service") if endpoint == "info/refs" else endpoint
    caller = _caller(world, request)
    login = caller.login
    repository = world.visible_repository(full_name, caller)
    is_push = service == "git-receive-pack"
    if login is None and (is_push or repository is None or "authorization" in request.headers):
        return _refusal(401, "Invalid username or token.")
    if repository is None:
        return _refusal(404, "Repository not found.")
    if service == "git-upload-pack" and caller.may(repository, "contents", "read"):
        return _backend(repository, request, endpoint, service, caller)
    may_push = caller.holds(repository, "write") and caller.may(repository, "contents", "write")
    if not is_push or not may_push:
        return _refusal(403, f"Permission to {repository.full_name}.git denied to {login}.")
    reply = _backend(repository, request, endpoint, "git-receive-pack", caller)
    repository.follow_git()
    return reply


def _caller(world: World, request: Request) -> Caller:
    scheme, _, encoded = request.headers.get("authorization", "").partition(" ")
    try:
        user, _, token = base64.b64decode(encoded).decode().partition(":")
        is_expected = scheme.casefold() == "basic" and user == "x-access-token"
        return world.authenticate(token) if is_expected else Caller()
    except ValueError, RefusalError:
        return Caller()


def _refusal(status: int, message: str) -> Reply:
    challenge = {"www-authenticate": 'Basic realm="GitHub"'} if status == 401 else {}
    return Reply(status, {"content-type": "text/plain", **challenge}, message.encode())


def _backend(
    repository: Repository, request: Request, endpoint: str, service: str, caller: Caller
) -> Reply:
    holder = "a GitHub App" if caller.installed else "a Personal Access Token"
    cgi = {
        "GIT_PROJECT_ROOT": str(repository.git.path),
        "GIT_HTTP_EXPORT_ALL": "1",
        "GIT_PROTOCOL": request.headers.get("git-protocol", ""),
        "PATH_INFO": f"/{endpoint}",
        "QUERY_STRING": f"service={service}",
        "REQUEST_METHOD": request.method,
        "CONTENT_TYPE": request.headers.get("content-type", ""),
        "CONTENT_LENGTH": str(len(request.body)),
        "REMOTE_USER": caller.login or "",
        "BROKEN_RULE": repository.push_refusal or "",
        "SIGNED_ONLY": "yes" if repository.requires_signed_commits else "",
        "NO_WORKFLOWS": "" if caller.may(repository, "workflows", "write") else holder,
    }
    done = repository.git.run("http-backend", stdin=request.body, env=cgi)
    head, _, body = done.stdout.partition(b"\r\n\r\n")
    headers = {name.lower(): value for name, value in BytesHeaderParser().parsebytes(head).items()}
    status = headers.pop("status", "200" if head else "500")
    return Reply(int(status[:3]), headers, body)
