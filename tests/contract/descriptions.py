"""GitHub's published API descriptions, fetched once from npm and cached without their prose.

A cached file appears whole or not at all, and only one process at a time fetches it.
"""

import fcntl
import json
import re
import subprocess
import tarfile
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import graphql

CACHE = Path(__file__).parents[2] / ".cache" / "github-descriptions"
OPENAPI = "@octokit/openapi@24.0.0"
GRAPHQL = "@octokit/graphql-schema@16.0.0"
WEBHOOKS = "@octokit/webhooks-examples@7.6.1"
PROSE = {"description", "example", "examples", "externalDocs", "summary", "title", "x-github"}
FETCH_TIMEOUT_S = 200


@cache
def openapi():
    description = json.loads(_cached(OPENAPI, "generated/api.github.com.json", _trim_openapi))
    # An App is installed on a user or an enterprise, where the description asks for both at once.
    account = description["components"]["schemas"]["installation"]["properties"]["account"]
    account["anyOf"] = account.pop("allOf")
    return description


@cache
def graphql_schema():
    source = _cached(GRAPHQL, "schema.graphql", _trim_graphql)
    # graphql-core finds faults in GitHub's schema that GitHub's own server lives with.
    return graphql.build_schema(source, assume_valid=True, no_location=True)


def webhook_examples():
    return json.loads(_cached(WEBHOOKS, "api.github.com/index.json", str))


def _cached(package, member, trim):
    CACHE.mkdir(parents=True, exist_ok=True)
    path = CACHE / package.rpartition("/")[2]
    with Path(f"{path}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            partial = Path(f"{path}.partial")
            partial.write_text(trim(_fetch(package, member)))
            partial.replace(path)
    return path.read_text()


def _fetch(package, member):
    with TemporaryDirectory() as folder:
        command = ["npm", "pack", "--ignore-scripts", "--loglevel=error", package]
        subprocess.run(command, cwd=folder, check=True, timeout=FETCH_TIMEOUT_S)
        (tarball,) = Path(folder).glob("*.tgz")
        with tarfile.open(tarball) as archive:
            entry = next(each for each in archive if each.name == f"package/{member}")
            return archive.extractfile(entry).read().decode()


def _trim_openapi(source):
    whole = json.loads(source)
    return json.dumps(_without_prose({key: whole[key] for key in ("paths", "components")}))


def _without_prose(node, *, keys_are_names=False):
    """A field may itself be named `title`, so the keys of a map of names are all kept."""
    if isinstance(node, list):
        return [_without_prose(each) for each in node]
    if not isinstance(node, dict):
        return node
    maps_of_names = () if keys_are_names else ("properties", "schemas", "parameters")
    return {
        key: _without_prose(value, keys_are_names=key in maps_of_names)
        for key, value in node.items()
        if keys_are_names or key not in PROSE
    }


def _trim_graphql(source):
    return re.sub(r'(?s)""".*?"""\s*', "", source)
