"""Scripts for an agent that needs no model: what each role does, round by round."""

import json
from collections.abc import Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Literal

from msgspec import UNSET, Struct, to_builtins
from msgspec.structs import replace

from machinist_testkit.agent import player

ROLES = ("challenger", *player.PLAIN_ANSWERS)


class RawText(Struct, frozen=True):
    """An answer that is written as it stands, whether it is JSON or not."""

    text: str


class Ruling(Struct, frozen=True):
    verdict: Literal["confirmed", "refuted"]
    reason: str


class Turn(Struct, frozen=True, kw_only=True):
    """One run of the agent. The fields take effect in the order in which they stand."""

    sleep_s: float = 0
    delete: Sequence[str] = ()
    write: Mapping[str, str] = frozendict()
    shell: str | None = None
    """Sees the MACHINIST_* variables, and the prompt on its input. Its failure is the agent's."""
    answer: object = UNSET
    """A JSON value, a `RawText`, or None to write nothing. Left unset, it is what `shell` wrote to
    MACHINIST_OUTPUT or else the role's plain answer."""
    verdicts: Mapping[str, Ruling] = frozendict()
    """The challenger's rulings, by a part of a finding's title. Other findings are confirmed."""
    exit_code: int = 0


type Script = Mapping[str, Turn | Sequence[Turn]]


def write_agent(path: Path, script: Script) -> Path:
    """Write one self-contained executable that plays `script`.

    A role's turns are indexed by MACHINIST_ROUND and the last repeats, so a fixer's first run takes
    the turn at index 1. A role without a turn gives its plain answer.
    """
    if unknown := script.keys() - ROLES:
        raise ValueError(f"{sorted(unknown)} are not roles: choose from {', '.join(ROLES)}.")
    turns = {role: _turns(script.get(role, ())) for role in ROLES}
    source = files(player).joinpath("player.py").read_text()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/usr/bin/env python3\n{source}\n\nsys.exit(play({json.dumps(turns)!r}))\n")
    path.chmod(0o755)
    return path


def _turns(given: Turn | Sequence[Turn]) -> list[object]:
    turns = [given] if isinstance(given, Turn) else given or [Turn()]
    return [to_builtins(replace(turn, answer=_as_text(turn.answer))) for turn in turns]


def _as_text(answer: object) -> object:
    if answer is UNSET or answer is None:
        return answer
    return answer.text if isinstance(answer, RawText) else json.dumps(to_builtins(answer))
