"""The scripts that the test commands start, directly or through make, npm and other scripts.

Only the base commit is read, so a change cannot steer this. A script whose exit code is the verdict
belongs to the harness. One whose output is examined is the code under test, and does not.
"""

import json
import re
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from posixpath import basename

from machinist_screening.text import unix_lines

type Read = Callable[[Sequence[str]], Awaitable[list[bytes]]]

_DEPTH_MAX = 8
_FILES_MAX = 200
_LINE_LENGTH_MAX = 2_000
_MAKEFILE = re.compile(r"(?:gnu)?makefile|justfile|.*\.mk", re.IGNORECASE)
_RULE = re.compile(r"(?m)^(\w[^:=\n]*+)::?+(?!=)([^;\n]*+);?(.*+(?:\n[\t #].*+|\n$)*+)")
_VARIABLE = re.compile(r"^(\w++)[\t ]*+[:?]*+=[\t ]*+(.*)", re.MULTILINE)
_TOOLS = frozendict(
    dict.fromkeys(("make", "gmake", "just"), "make")
    | dict.fromkeys(("npm", "pnpm", "yarn", "bun"), "npm")
)
_SETTINGS = frozendict(tox="tox.ini", nox="noxfile.py")
# The word that a shell would run, or that an interpreter there would: a path, or `-m module`.
_CALL = re.compile(
    r"(?:(?P<capture>(?<=[$<])\(|`)|^|[;&|(])[\s@+-]*+(?:\w++=\S*+\s++)*+"
    r"(?P<prefix>(?:(?:if|then|else|do|exec|env|time|timeout \S+|npx|(?:uv|poetry) run)\s++)*+)"
    r"(?:(?:\S*/)?(?:(?:ba|da|z)?sh|python[\d.]*|node|tsx|ruby|perl|php|source|\.|\$\w+)\s++"
    r"(?:-(?!n\b|-check)\S++\s++)*+)?(?P<program>[^\s;&|()`]++)(?P<rest>[^;&|()`]*+)"
    r"(?=(?P<pipe>\|(?!\||\s*(?:tee|tail)\b))?)"
)
_REDIRECTED = re.compile(r"(?<![2>])>++(?!$|\s*/dev/null)")
_WORD = re.compile(r"[\w*./-]++")
_TEST_WORD = re.compile(r"(?<![a-z])(?:tests?|checks?|verify|suite|ci)(?![a-z])", re.IGNORECASE)
_TOOL_FOLDER = re.compile(r"(?:^|/)(?:scripts?|tools|hack)/")


@dataclass
class Harness:
    programs: set[str] = field(default_factory=set)
    named: set[str] = field(default_factory=set)  # other words that look like tests: `checks/*.sh`

    def holds(self, path: str) -> bool:
        parts = path.split("/")
        # A command may have changed its folder first.
        spellings = {"/".join(parts[start:]) for start in range(len(parts))}
        spellings.add(re.sub(r"(?:/__main__)?\.py$", "", path).replace("/", "."))
        return not spellings.isdisjoint(self.programs) or any(
            fnmatchcase(path, word) or fnmatchcase(path, f"{word}/*") for word in self.named
        )


async def find_harness(commands: Sequence[str], paths: Collection[str], read: Read) -> Harness:
    harness, tasks, followed = Harness(), await _tasks(paths, read), set[str]()
    texts = [(command, False) for command in commands]
    for _ in range(_DEPTH_MAX):
        recipes = []
        for text, is_script in texts:
            harness.named |= {_bare(w) for w in _WORD.findall(text) if _TEST_WORD.search(w)}
            for program, words in _calls(text, is_script=is_script):
                if tool := _TOOLS.get(basename(program)):
                    recipes += [r for word in words or [""] for r in tasks.pop((tool, word), ())]
                else:
                    harness.programs |= {program, _SETTINGS.get(basename(program), program)}
        scripts = [path for path in _started(harness.programs, paths) if path not in followed]
        followed.update(scripts)
        texts = [(recipe, False) for recipe in recipes]
        texts += [(text, True) for text in await _texts(scripts, read)]
        if not texts:
            break
    return harness


def _started(programs: set[str], paths: Collection[str]) -> Iterator[str]:
    """However a path is spelt, it has each part of the program's name: few need a closer look."""
    parts = (max(re.split(r"[./]", program), key=len) for program in programs)
    has_a_part = re.compile("|".join(map(re.escape, parts))).search
    return filter(Harness(programs).holds, filter(has_a_part, paths))


def _calls(text: str, *, is_script: bool) -> Iterator[tuple[str, list[str]]]:
    """Each program whose exit code counts, with its arguments."""
    text = re.sub(r"""["']|\$\(dirname [^()]*+\)|\$\{?\w++\}?(?=/)""", "", text)
    for line in text.replace("\\\n", " ").splitlines():
        for call in _CALL.finditer(line[:_LINE_LENGTH_MAX]):
            program = _bare(call["program"])
            if call["capture"] or call["pipe"] or _REDIRECTED.search(call["rest"]):
                continue
            # A script that tests also runs the code under test, so there the name has to tell.
            is_tool = _TEST_WORD.search(program) or _TOOL_FOLDER.search(program)
            if not is_script or is_tool or program in _TOOLS or "exec" in call["prefix"]:
                yield program, [word for word in call["rest"].split() if word[0] != "-"]


async def _tasks(paths: Collection[str], read: Read) -> dict[tuple[str, str], list[str]]:
    """What each make target and npm script runs, in any folder. "" is make's default target."""
    tasks = defaultdict[tuple[str, str], list[str]](list)
    makefiles = [path for path in paths if _MAKEFILE.fullmatch(path.rpartition("/")[2])]
    for text in await _texts(makefiles, read):
        for index, (targets, needs, recipe) in enumerate(_RULE.findall(_expanded(text))):
            for target in targets.split() + [""] * (index == 0):
                tasks["make", target] += [recipe, *(f"make {need}" for need in needs.split())]
    for text in await _texts([p for p in paths if f"/{p}".endswith("/package.json")], read):
        with suppress(ValueError, RecursionError, AttributeError):
            for name, line in json.loads(text).get("scripts", {}).items():
                for trigger in {name, name.removeprefix("pre"), name.removeprefix("post")}:
                    tasks["npm", trigger].append(str(line))
    return tasks


def _expanded(makefile: str) -> str:
    values = {"MAKE": "make", "CURDIR": ".", **dict(_VARIABLE.findall(makefile))}
    return re.sub(r"\$[({](\w+)[)}]", lambda name: values.get(name[1], f"${name[1]}"), makefile)


async def _texts(paths: Sequence[str], read: Read) -> list[str]:
    nearest = sorted(paths, key=lambda path: path.count("/"))[:_FILES_MAX]
    contents = await read(nearest) if nearest else []
    return [unix_lines(data.decode("utf-8-sig", "replace")) for data in contents]


def _bare(word: str) -> str:
    return re.sub(r"^(?:\.{0,2}/)++", "", word).rstrip("/")
