"""Puts the skill where coding agents look for it. A file that was changed is the user's."""

import hashlib
from importlib.resources import files
from pathlib import Path

from machinist_cli.terminal import say

PLACES = frozendict(
    {
        ".claude/skills/machinist/SKILL.md": "SKILL.md",  # Claude Code
        ".claude/commands/spec.md": "spec.md",
        ".agents/skills/machinist/SKILL.md": "SKILL.md",  # Codex
    }
)
_STAMP = "\n<!-- `machinist init --skill` updates this file until you change it: "


def install_skill(clone: Path) -> list[Path]:
    """Write what is missing or out of date under a clone's root, and return the files written."""
    written = []
    for place, name in PLACES.items():
        path = clone / place
        wanted = stamped((files(__package__) / name).read_text(encoding="utf-8"))
        present = path.read_text("utf-8-sig", "replace") if path.is_file() else ""
        if present == wanted:
            continue
        is_ours = present == stamped(present.rpartition(_STAMP)[0])
        if path.is_symlink() or (path.exists() and not is_ours):
            say(f"Kept {path}, which you changed. Delete it to get Machinist's version.")
            continue
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(wanted, encoding="utf-8")
        written.append(path)
    return written


def stamped(text: str) -> str:
    """The text with its own hash, by which any later release can tell that it is unchanged."""
    return f"{text}{_STAMP}{hashlib.sha256(text.encode()).hexdigest()[:16]} -->\n"
