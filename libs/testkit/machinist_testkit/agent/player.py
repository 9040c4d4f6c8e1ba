"""A custom agent that plays a script. `write_agent` copies this source and appends the script.

It runs in a sandbox with whatever `python3` is there, so it uses only the standard library and
only what Python 3.9 has.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

PLAIN_ANSWERS: dict[str, object] = {
    "planner": {
        "plan": "Make the change that the issue asks for, and test it.",
        "acceptance_criteria": ["The change does what the issue asks."],
        "question": None,
    },
    "implementer": {"summary": "Made the change.", "question": None},
    "fixer": {"summary": "Addressed the findings.", "question": None},
    "reviewer.correctness": {"findings": []},
    "reviewer.security": {"findings": []},
    "reviewer.tests": {"findings": []},
    "reviewer.style": {"findings": []},
    "scribe": {"title": "Make the requested change", "body": "Does what the issue asks."},
    "spec": {
        "title": "Make the requested change",
        "problem": "The requested behaviour is missing.",
        "acceptance_criteria": ["The requested behaviour is present."],
        "non_goals": [],
        "checklist": ["Make the change.", "Test it."],
        "priority": "p2",
        "effort": "m",
        "questions": [],
    },
}
CONFIRMED = {"verdict": "confirmed", "reason": "The finding holds."}


def play(script_json: str) -> int:
    """Takes the turn for this role and round, and returns the exit code."""
    role = os.environ["MACHINIST_ROLE"]
    turns = json.loads(script_json)[role]
    turn = turns[min(int(os.environ["MACHINIST_ROUND"]), len(turns) - 1)]
    time.sleep(turn["sleep_s"])
    _edit(turn)
    if turn["shell"]:
        status = subprocess.run(turn["shell"], shell=True).returncode
        if status != 0:
            print(f"The scripted {role}'s shell command ended with {status}.", file=sys.stderr)
            return status if status > 0 else 128 - status
    sys.stdin.buffer.read()
    _answer(role, turn)
    return int(turn["exit_code"])


def _edit(turn: dict[str, Any]) -> None:
    for path in map(Path, turn["delete"]):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)  # the last turn repeats
    for name, text in turn["write"].items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(text.encode())


def _answer(role: str, turn: dict[str, Any]) -> None:
    output = Path(os.environ["MACHINIST_OUTPUT"])
    if "answer" in turn:
        if turn["answer"] is not None:
            output.write_bytes(turn["answer"].encode())
    elif not (output.exists() and output.stat().st_size):
        answer = _challenge(turn["verdicts"]) if role == "challenger" else PLAIN_ANSWERS[role]
        output.write_text(json.dumps(answer))


def _challenge(rulings: dict[str, dict[str, str]]) -> object:
    verdicts = []
    for finding in json.loads(Path(os.environ["MACHINIST_INPUT"]).read_bytes())["findings"]:
        matches = (ruling for words, ruling in rulings.items() if words in finding["title"])
        verdicts.append({"id": finding["id"], **next(matches, CONFIRMED)})
    return {"verdicts": verdicts}
