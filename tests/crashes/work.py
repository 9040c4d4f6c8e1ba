"""The project, its issues and their agent, which is a shell script so that a run costs little.

All the work is one line in one file: its flaw, and a mark that no other attempt leaves. Whoever
judges that line prints it, so there is a record of who saw which commit that the log did not make.
"""

from dataclasses import dataclass

FILE = "work.txt"
FILES = {
    "check.sh": f'echo "gate saw $(cat {FILE})"\n! grep -q broken {FILE}\n',
    FILE: "sound from the start\n",
}
JUDGES = ("gate", *(f"reviewer.{each}" for each in ("correctness", "security", "tests", "style")))
AGENT = rf"""#!/bin/sh
write() {{
  flaw=$(grep -o "$1:[a-z]*" "$MACHINIST_INPUT" | head -n 1)
  echo "${{flaw#*:}} $(cat /proc/sys/kernel/random/uuid)" > {FILE}
}}
read -r line < {FILE}
findings=
case "$MACHINIST_ROLE $line" in
  implementer*) write built ;;
  fixer*) write repaired ;;
  "reviewer.security unsafe"*) findings='{{"severity":"blocker","title":"Unsafe","detail":"d"}}' ;;
esac
sleep 0.3
echo "$MACHINIST_ROLE saw $line"
echo '{{"plan":"p","acceptance_criteria":[],"summary":"s","verdicts":[],"title":"t","body":"b",
  "findings":['"$findings"']}}' > "$MACHINIST_OUTPUT"
"""


@dataclass(frozen=True)
class Task:
    """What the implementer and the fixer leave: the gate fails `broken`, a reviewer `unsafe`."""

    built: str
    repaired: str

    @property
    def title(self):
        return f"built:{self.built} repaired:{self.repaired}"

    @property
    def outcome(self):
        return "ready-for-review" if self.repaired == "sound" else "needs-human"


PLAIN = Task("sound", "sound")
# The first few hold one of each outcome, so that a small campaign sees them all.
TASKS = (
    PLAIN,
    Task("broken", "sound"),
    Task("unsafe", "unsafe"),
    PLAIN,
    Task("unsafe", "sound"),
    *[PLAIN] * 3,
    Task("broken", "broken"),
    *[PLAIN] * 2,
)


def furnish(scene, settings=""):
    """Gives the scene this project and agent, and a server that polls for the label."""
    scene.repository(FILES, title=PLAIN.title)
    (scene.folder / "agent").write_text(AGENT)
    scene.configure(
        f'{settings}\n[github.repositories]\nshop = "{scene.repo.full_name}"\n'
        '[triggers.github.approved]\nevery = "1s"\n'
    )
