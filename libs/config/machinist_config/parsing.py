"""TOML into tables. Letter case, and how the file was saved, make no difference."""

import difflib
import re
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec
from msgspec import inspect

from machinist_config import saved
from machinist_config.values import Duration
from machinist_events.faults import FaultError

FILE_BYTES_MAX = 200_000


def read(file: Path, table: type) -> dict[str, Any]:
    return parse(saved.read_within(file, FILE_BYTES_MAX), table, str(file))


def parse(data: bytes, table: type, file: str) -> dict[str, Any]:
    """The file's values, under the table's own spelling of each key."""
    text = saved.text_of(saved.within(data, FILE_BYTES_MAX, file), file)
    try:
        values = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise FaultError(f"{file} is not valid TOML: {error}", "Correct it.") from error
    tidied: dict[str, Any] = _tidy(values, inspect.type_info(table), file, "")
    return tidied


def build[T](values: dict[str, Any], table: type[T], file: str, folder: Path) -> T:
    def decode(kind: type, value: object) -> object:
        if kind is Duration:
            return Duration.parse(value)
        if not isinstance(value, str):
            raise TypeError("Expected a path in quotes")
        try:
            return folder / Path(value).expanduser()
        except RuntimeError as error:
            raise ValueError(f"{value!r} is in the home of a user who is unknown") from error

    try:
        return msgspec.convert(values, table, dec_hook=decode)
    except msgspec.ValidationError as error:
        problem, _, where = str(error).partition(" - at ")
        key = re.sub(r"\$\.?", "", where).replace("[...]", ".*") or "it"
        raise FaultError(f"{file}: {problem.replace(' | null', '')}", f"Correct {key}.") from error


def overlay(below: dict[str, Any], above: dict[str, Any]) -> dict[str, Any]:
    merged = dict(below)
    for key, value in above.items():
        both_tables = isinstance(value, dict) and isinstance(below.get(key), dict)
        merged[key] = overlay(below[key], value) if both_tables else value
    return merged


def choose(word: str, valid: Iterable[str], file: str, what: str) -> str:
    """The valid word that was meant, whatever its letter case."""
    spellings = {each.casefold(): each for each in valid}
    if (folded := word.strip().casefold()) in spellings:
        return spellings[folded]
    nearest = difflib.get_close_matches(folded, spellings, n=1, cutoff=0)[0]
    raise FaultError(f"{file}: unknown {what}", f"The nearest valid one is `{spellings[nearest]}`.")


def _tidy(value: Any, kind: inspect.Type, file: str, path: str) -> Any:
    match kind, value:
        case _, str() if "\0" in value:  # no path, command or variable can hold one
            raise FaultError(f"{file}: `{path[:-1]}` holds a NUL character", "Remove it.")
        case inspect.UnionType(types), _:
            return _tidy(value, types[0], file, path)
        case inspect.StructType(fields=fields), dict():
            kinds = {field.encode_name: field.type for field in fields}
            return _tidy_table(value, kinds, file, path)
        case inspect.FrozenDictType(keys, inner), dict() if names := _words(keys):
            kinds = dict.fromkeys(names, inner)
            return _tidy_table(_dotted(value, kinds), kinds, file, path)
        case inspect.FrozenDictType(_, inner), dict():
            return {k: _tidy(v, inner, file, f"{path}{k}.") for k, v in value.items()}
        case inspect.VarTupleType(inner), list():
            return [_tidy(each, inner, file, path) for each in value]
        case inspect.VarTupleType(inspect.StrType()), str() if not path.endswith("command."):
            return [value]  # but not for a command line, which would need splitting
        case inspect.LiteralType(), str():
            return choose(value, _words(kind), file, f"value `{value}` for `{path[:-1]}`")
    return value


def _words(kind: inspect.Type) -> list[str]:
    if isinstance(kind, inspect.UnionType):
        return [word for each in kind.types for word in _words(each)]
    return list(map(str, kind.values)) if isinstance(kind, inspect.LiteralType) else []


def _dotted(table: dict[str, Any], names: Iterable[str]) -> dict[str, Any]:
    """`[roles.reviewer.tests]`, which TOML nests, as `[roles."reviewer.tests"]`."""
    families = {name.partition(".")[0] for name in names if "." in name}
    joined: dict[str, Any] = {}
    for key, value in table.items():
        is_family = key.casefold() in families and isinstance(value, dict)
        joined |= {f"{key}.{k}": v for k, v in value.items()} if is_family else {key: value}
    return joined


def _tidy_table(
    table: dict[str, Any], kinds: dict[str, inspect.Type], file: str, path: str
) -> dict[str, Any]:
    tidied: dict[str, Any] = {}
    for written, value in table.items():
        key = choose(written, kinds, file, f"key `{path}{written}`")
        if key in tidied:
            raise FaultError(f"{file}: `{path}{key}` is set twice", "Remove one of them.")
        tidied[key] = _tidy(value, kinds[key], file, f"{path}{key}.")
    return tidied
