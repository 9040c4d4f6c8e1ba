"""The skill tells only of what exists, and installing it loses nothing of the user's."""

import re
import shlex
from importlib.resources import files

import pytest
import yaml

from machinist_cli.main import _parser
from machinist_cli.skill.install import PLACES, install_skill, stamped
from machinist_cli.spec.draft import read
from machinist_cli.spec.issue import flaws_of

SKILL = (files("machinist_cli.skill") / "SKILL.md").read_text()
COMMANDS = sorted(set(re.findall(r"(?:^|`)machinist ([^`\n]+)", stamped(SKILL), re.MULTILINE)))


@pytest.mark.parametrize("command", COMMANDS)
def test_the_parser_takes_each_command_that_the_skill_shows(command):
    words = shlex.split(command)
    assert _parser().parse_args(words).name == words[0]


def test_the_skill_shows_the_whole_course_of_a_task():
    assert {each.split()[0] for each in COMMANDS} >= {"spec", "run", "submit", "status", "cancel"}


def test_the_skills_sample_draft_can_be_filed():
    draft = read(re.search(r"```markdown\n(.*?)```", SKILL, re.DOTALL)[1])
    assert flaws_of(draft) == ""
    assert draft.answers[0].answer == "No, whole tags only."


def test_each_installed_skill_is_named_after_its_folder(tmp_path):
    skills = [path for path in install_skill(tmp_path) if path.name == "SKILL.md"]
    assert len(skills) == 2
    for path in skills:
        header = yaml.safe_load(path.read_text().split("---\n")[1])
        assert header["name"] == path.parent.name
        assert 0 < len(header["description"]) <= 1024


def test_an_old_file_is_updated_and_a_changed_one_is_kept(tmp_path, capsys):
    changed, old, current = install_skill(tmp_path)
    changed.write_text(mine := f"{changed.read_text()}Our own rule.\n")
    old.write_text(stamped("An earlier release.\n"), newline="\r\n")
    current.write_text(current.read_text(), newline="\r\n")
    assert install_skill(tmp_path) == [old]
    assert changed.read_text() == mine
    assert "$ARGUMENTS" in old.read_text()
    assert capsys.readouterr().err.count("Kept") == 1


def test_a_users_own_file_or_link_is_kept(tmp_path):
    link, own, absent = (tmp_path / place for place in PLACES)
    for path in (link, own):
        path.parent.mkdir(parents=True)
    link.symlink_to(tmp_path / "elsewhere")
    own.write_text("")
    assert install_skill(tmp_path) == [absent]
    assert not (tmp_path / "elsewhere").exists()
