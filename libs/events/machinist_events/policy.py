"""The rules in force for one issue. They are logged, so a decision never reads a file."""

from msgspec import Struct


class Service(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Something that the tests need on the sandbox's loopback, such as a database."""

    port: int
    image: str | None = None
    command: str | None = None
    env: frozendict[str, str] = frozendict()


class Environment(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What a repository's code needs in order to run."""

    image: str
    setup: tuple[str, ...] = ()
    env: frozendict[str, str] = frozendict()
    services: frozendict[str, Service] = frozendict()
    allow_hosts: tuple[str, ...] = ()


class Flags(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What was given on the command line, so that a later run need not repeat it."""

    test: tuple[str, ...] | None = None
    setup: tuple[str, ...] | None = None
    image: str | None = None


class Policy(Struct, frozen=True, kw_only=True):
    environment: Environment
    test: tuple[str, ...]
    protected_paths: tuple[str, ...] = ()
    flags: Flags = Flags()
    model: str | None = None
    strikes: int = 3
    attempts_max: int = 3
    tokens_max: int = 20_000_000
    signs_commits: bool = False
    push_starts_ci: bool = False
    expects_checks: bool = False
    checks_grace_ms: int = 60_000
    checks_timeout_ms: int = 1_800_000

    def tests_as(self, other: Policy) -> bool:
        return (self.environment, self.test) == (other.environment, other.test)
