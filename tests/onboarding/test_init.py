"""`machinist init`, through the command."""

import tomllib

from machinist_config import settings


def test_it_writes_both_files_and_the_labels_and_is_safe_to_repeat(scene, clone):
    (scene.home / "config.toml").replace(scene.home / "worker.toml")
    scene.repo.create_label("Machinist:Blocked", "000000")
    (clone / "docs").mkdir()
    first = scene.start("init", "--skill", cwd=clone / "docs").exits(0)

    proposed = tomllib.loads((clone / ".machinist.toml").read_text())
    assert proposed["test"] == [".venv/bin/python -m pytest -q"]
    loaded = settings.load(scene.home)
    assert list(loaded.github.repositories.values()) == [scene.repo.full_name]
    assert [each.label for each in loaded.triggers.github.values()] == ["machinist:requested"]
    colours = {label.name: label.color for label in scene.repo.labels}
    assert colours.keys() >= {"machinist:requested", "priority:p0", "effort:l"}
    assert (colours["machinist:planning"], colours["Machinist:Blocked"]) == ("1d76db", "000000")
    assert (clone / ".claude/skills/machinist/SKILL.md").exists()
    assert "the skill, then commit and push" in first.stdout
    assert "No tests were found" not in first.stdout

    (clone / ".machinist.toml").write_text('test = ["mine"]\n')
    (scene.home / "config.toml").write_text("# mine\n")
    writes = len(scene.github.writes)
    again = scene.start("init", "--repo", str(clone)).exits(0)
    assert (clone / ".machinist.toml").read_text() == 'test = ["mine"]\n'
    assert (scene.home / "config.toml").read_text() == "# mine\n"
    assert len(scene.github.writes) == writes
    assert f'= "{scene.repo.full_name}" to [github.repositories]' in again.stdout


def test_without_a_token_it_writes_the_files_and_says_what_is_left(scene, clone, tokenless):
    (clone / "test_greeting.py").unlink()
    (clone / "requirements.txt").write_text("pytest")
    said = scene.start("init", "--actions", cwd=clone).exits(0).stdout
    assert (clone / ".machinist.toml").exists()
    assert (clone / ".github/workflows/machinist.yml").exists()
    assert "The labels were not all created: There is no GitHub token" in said
    assert "ANTHROPIC_API_KEY" in said
    assert "may pass without testing anything" in said
    assert not scene.github.writes


def test_outside_a_clone_it_writes_the_configuration_and_what_was_asked_for(scene):
    (scene.home / "config.toml").unlink()
    done = scene.start("init", "--actions").exits(0)
    assert "is not a git clone" in done.stdout
    assert (done.folder / ".github/workflows/machinist.yml").exists()
    assert not (done.folder / ".machinist.toml").exists()
    assert settings.load(scene.home).triggers.github
    assert not scene.github.writes


def test_a_repo_that_is_no_clone_is_refused_before_anything_is_written(scene):
    (scene.home / "config.toml").unlink()
    assert "is not a git clone" in scene.start("init", "--repo", "nowhere").exits(2).stderr
    assert not (scene.home / "config.toml").exists()


def test_a_link_is_never_written_through(scene, clone, tokenless):
    (clone / ".machinist.toml").symlink_to(scene.folder / "elsewhere")
    scene.start("init", cwd=clone).exits(0)
    assert not (scene.folder / "elsewhere").exists()
