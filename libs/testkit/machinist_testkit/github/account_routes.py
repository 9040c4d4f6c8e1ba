"""The REST endpoints about the caller: a user, an installation, or an App that signs a JWT."""

from msgspec import Struct

from machinist_testkit.github import shapes
from machinist_testkit.github.access import Installed, Level
from machinist_testkit.github.apps import App, Installation
from machinist_testkit.github.call import AccountCall
from machinist_testkit.github.repository import Repository
from machinist_testkit.github.routing import Routes
from machinist_testkit.github.wire import Json, RefusalError, Reply, not_found
from machinist_testkit.github.world import MAINTAINER

ROUTES = Routes()
APP_ROUTES = Routes()


class Narrowing(Struct):
    repositories: list[str] = []
    repository_ids: list[int] = []
    permissions: dict[str, Level] = {}


@ROUTES.add("GET", "/user")
def get_user(call: AccountCall) -> Json:
    return shapes.profile(call.world, _person(call))


@ROUTES.add("GET", "/user/repos")
def list_user_repositories(call: AccountCall) -> list[Json]:
    login = _person(call)
    theirs = [each for each in _by_name(call) if each.is_collaborator(login)]
    return [shapes.seen_repository(each, call.caller) for each in call.page(theirs)]


@ROUTES.add("GET", "/installation/repositories")
def list_installation_repositories(call: AccountCall) -> Json:
    covered = list(filter(_installed(call).covers, _by_name(call)))
    page = [shapes.seen_repository(each, call.caller) for each in call.page(covered)]
    return {"total_count": len(covered), "repositories": page}


@ROUTES.add("DELETE", "/installation/token")
def revoke_token(call: AccountCall) -> Reply:
    _installed(call)
    del call.world.narrowed[call.request.headers["authorization"].partition(" ")[2]]
    return Reply(204)


@APP_ROUTES.add("GET", "/app")
def get_app(call: AccountCall, app: App) -> Json:
    return {
        **dict.fromkeys(("name", "slug"), app.slug),
        **dict.fromkeys(("external_url", "html_url"), f"{app.world.url}/apps/{app.slug}"),
        **_terms(app),
        "id": app.id,
        "node_id": f"A_{app.id}",
        "client_id": app.client_id,
        "owner": shapes.user(app.world, MAINTAINER),
        "description": None,
    }


@APP_ROUTES.add("GET", "/app/installations")
def list_installations(call: AccountCall, app: App) -> list[Json]:
    return [_installation(app, each) for each in call.page(app.installations)]


@APP_ROUTES.add("GET", "/repos/{name}/{name}/installation")
def get_installation(call: AccountCall, app: App, owner: str, name: str) -> Json:
    repository = call.world.repositories.get(f"{owner}/{name}".casefold())
    for each in app.installations:
        if repository and app.reach(each).covers(repository):
            return _installation(app, each)
    raise not_found()


@APP_ROUTES.add("POST", "/app/installations/{number}/access_tokens", 201)
def create_token(call: AccountCall, app: App, number: str) -> Json:
    installation = next((each for each in app.installations if each.id == int(number)), None)
    if installation is None:
        raise not_found()
    asked = call.request.parse(Narrowing) if call.request.body else Narrowing()
    known = {each.id: each.name for each in _by_name(call) if each.owner == installation.owner}
    names = [*asked.repositories, *(known.get(each, "") for each in asked.repository_ids)]
    caller = app.caller(installation, names, asked.permissions)
    return {
        "token": call.world.installation_token(app.id, caller),
        "expires_at": caller.installed and caller.installed.expires_at,
        "permissions": {"metadata": "read", **(caller.permissions or {})},
        "repository_selection": "selected" if names else _selection(installation),
    }


def _person(call: AccountCall) -> str:
    if call.caller.installed:
        raise call.caller.shut_out()
    return call.caller.signed_in()


def _installed(call: AccountCall) -> Installed:
    call.caller.signed_in()
    if call.caller.installed is None:
        raise RefusalError(403, "You must authenticate with an installation access token.")
    return call.caller.installed


def _by_name(call: AccountCall) -> list[Repository]:
    return [each for _, each in sorted(call.world.repositories.items())]


def _selection(installation: Installation) -> str:
    return "all" if installation.names is None else "selected"


def _terms(app: App) -> Json:
    times = dict.fromkeys(("created_at", "updated_at"), app.created_at)
    return {**times, "permissions": dict(app.permissions), "events": []}


def _installation(app: App, item: Installation) -> Json:
    url, account = app.world.url, shapes.user(app.world, item.owner)
    return {
        **dict.fromkeys(("single_file_name", "suspended_at", "suspended_by")),
        **_terms(app),
        "id": item.id,
        "app_id": app.id,
        "app_slug": app.slug,
        "account": account,
        "target_id": account["id"],
        "target_type": account["type"],
        "repository_selection": _selection(item),
        "access_tokens_url": f"{url}/app/installations/{item.id}/access_tokens",
        "repositories_url": f"{url}/installation/repositories",
        "html_url": f"{url}/settings/installations/{item.id}",
    }
