"""A manifest both describes the code and steers its tests. Only the second makes it a runner.

New code does not build without its new dependencies, so putting those back would fail it unjustly.
"""

import json
import re
import tomllib
from collections.abc import Callable
from functools import partial
from posixpath import basename
from typing import Any

_NPM = (
    *("dependencies", "devDependencies", "optionalDependencies", "peerDependencies"),
    *("version", "description", "type", "main", "module", "types", "exports", "bin", "files"),
)
_PYTHON = ("project", "dependency-groups", "build-system", "tool.poetry", "tool.uv.sources")
_CARGO = (
    *("dependencies", "dev-dependencies", "build-dependencies", "workspace.dependencies"),
    "package.version",
)
_MAVEN = re.compile(r"<dependency>(?:[^<]|<(?!/?dependency>))*+</dependency>|\s")
_GRADLE = re.compile(r"""\b(?i:api|\w*implementation|\w+Only)[ (]['"]?[\w.:-]++['"]?\)?|\s""")


def is_manifest(path: str) -> bool:
    return basename(path) in _STEERING


def steer_alike(path: str, old: bytes, new: bytes) -> bool:
    """Whether two versions of a manifest differ only in how they describe the code."""
    steering = _STEERING[basename(path)]
    try:
        return steering(old.decode("utf-8-sig")) == steering(new.decode("utf-8-sig"))
    except ValueError, TypeError, AttributeError, RecursionError:
        return False


def _without(parse: Callable[[str], Any], keys: tuple[str, ...], text: str) -> object:
    document = parse(text)
    for key in keys:
        *tables, last = key.split(".")
        table = document
        for name in tables:
            table = table.setdefault(name, {})
        table.pop(last, None)
    return document


_STEERING: dict[str, Callable[[str], object]] = {
    "package.json": partial(_without, json.loads, _NPM),
    "pyproject.toml": partial(_without, tomllib.loads, _PYTHON),
    "Cargo.toml": partial(_without, tomllib.loads, _CARGO),
    "pom.xml": partial(_MAVEN.sub, ""),
    "build.gradle": partial(_GRADLE.sub, ""),
    "build.gradle.kts": partial(_GRADLE.sub, ""),
}
