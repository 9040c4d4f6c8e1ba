"""GitHub Apps. A token never reaches further than the installation that it came from."""

import time
from collections.abc import Iterable
from functools import cache

from msgspec import Struct
lazy import jwt
lazy from cryptography.hazmat.primitives import serialization
lazy from cryptography.hazmat.primitives.asymmetric import rsa

from machinist_testkit.github.access import Caller, Installed, Permissions, includes
from machinist_testkit.github.wire import RefusalError
from machinist_testkit.github.world import World

JWT_LIFE_MAX_S = 600


class Installation(Struct, frozen=True):
    id: int
    owner: str
    names: frozenset[str] | None  # in lower case; None is every repository of the owner


class App:
    """Sign in with `id` (or `client_id`) and `private_key`, a PEM. It acts as `login`."""

    def __init__(self, world: World, slug: str, permissions: Permissions) -> None:
        self.world = world
        self.id = next(world.ids)
        self.client_id = f"Iv23li{self.id}"
        self.slug = slug
        self.login = world.user(f"{slug}[bot]").login
        self.permissions = permissions
        self.created_at = world.now()
        self.installations: list[Installation] = []
        self.private_key = (
            _key_of(slug)
            .private_bytes(
                serialization.Encoding.PEM,
                serialization.PrivateFormat.TraditionalOpenSSL,
                serialization.NoEncryption(),
            )
            .decode()
        )

    def install(self, owner: str, *, only: Iterable[str] | None = None) -> Installation:
        """On all the owner's repositories, later ones too, or `only` these names (no owner)."""
        with self.world.lock:
            made = Installation(next(self.world.ids), self.world.user(owner).login, _folded(only))
            others = [each for each in self.installations if each.owner != made.owner]
            self.installations = [*others, made]
            return made

    def reach(self, installation: Installation) -> Installed:
        return Installed(installation.owner, installation.names, self.world.token_expiry())

    def caller(
        self, installation: Installation, names: list[str], permissions: Permissions
    ) -> Caller:
        """Who a new token stands for. An empty list or map narrows nothing."""
        reach = self.reach(installation)
        for name in names:
            repository = self.world.repositories.get(f"{reach.owner}/{name}".casefold())
            if repository is None or not reach.covers(repository):
                raise RefusalError(
                    422,
                    "There is at least one repository that does not exist "
                    "or is not accessible to the parent installation.",
                )
        if not all(includes(self.permissions, *asked) for asked in permissions.items()):
            message = "The permissions requested are not granted to this installation."
            raise RefusalError(422, message)
        narrowed = Installed(reach.owner, _folded(names) or reach.names, reach.expires_at)
        return Caller(self.login, permissions or self.permissions, narrowed)


def signer_of(world: World, authorization: str) -> App:
    """The App that signed this JWT, judged by the real clock, which is all that it can know."""
    scheme, _, token = authorization.partition(" ")
    try:
        issuer = str(jwt.decode(token, options={"verify_signature": False}).get("iss"))
        app = next((each for each in world.apps if issuer in (str(each.id), each.client_id)), None)
        if app is None:
            raise RefusalError(404, "Integration not found")
        key = jwt.Key.load(_key_of(app.slug).public_key(), "RS256")
        claims = jwt.decode(token, key, ["RS256"], options={"require": ["exp", "iat"]})
    except jwt.ExpiredSignatureError as error:
        message = "'Expiration time' claim ('exp') must be a numeric value in the future"
        raise RefusalError(401, message) from error
    except jwt.PyJWTError as error:
        raise RefusalError(401, "A JSON web token could not be decoded") from error
    if scheme.casefold() != "bearer":
        raise RefusalError(401, "Bad credentials")
    if claims["exp"] > time.time() + JWT_LIFE_MAX_S:
        raise RefusalError(401, "'Expiration time' claim ('exp') is too far in the future")
    return app


@cache
def _key_of(slug: str) -> rsa.RSAPrivateKey:
    """Making a key takes longer than most tests, so a process makes one for each slug."""
    return rsa.generate_private_key(public_exponent=65537, key_size=2048)


def _folded(names: Iterable[str] | None) -> frozenset[str] | None:
    return None if names is None else frozenset(name.casefold() for name in names)
