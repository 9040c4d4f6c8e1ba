import pytest

from machinist_events.faults import FaultError
from machinist_screening.change import (
    CHANGE_BYTES_MAX,
    FILE_BYTES_MAX,
    FILES_MAX,
    ChangedFile,
    Objection,
    oversize,
    screen,
)
from machinist_screening.secrets import Secrets
from tests.screening.samples import GITHUB, HELD, private_key

secrets = Secrets([HELD, "ghp_" + "h3Ld" * 9])


def added(path, content=b"", mode="100644"):
    return ChangedFile(path, "000000", mode, b"", content)


def deleted(path, content=b"", mode="100644"):
    return ChangedFile(path, mode, "000000", content, b"")


def edited(path, old, new):
    return ChangedFile(path, "100644", "100644", old.encode(), new.encode())


def kinds(*files, patterns=(), message=""):
    return [objection.kind for objection in screen(files, secrets, patterns, message)]


def test_an_added_secret_is_named_by_place_and_kind():
    assert screen([edited("a.py", "a\n", f"a\n{GITHUB}\n")], secrets, []) == [
        Objection("secret", "a.py", "a.py gains a secret on line 2 (GitHub token).")
    ]


@pytest.mark.parametrize(
    "content",
    [b"\xff\0" + GITHUB.encode() + b"\0\xfe", HELD.encode("utf-16"), private_key().encode()],
    ids=["binary", "utf-16", "key"],
)
def test_a_secret_is_found_in_any_kind_of_file(content):
    assert kinds(added("a", content)) == ["secret"]


def test_a_secret_that_was_there_before_is_not_added_by_editing_moving_or_deleting():
    key = private_key()
    assert kinds(edited("a", key, "new\r\n" + key.replace("\n", "\r\n"))) == []
    assert kinds(deleted("a", key.encode()), added("b", key.encode())) == []
    assert kinds(deleted(GITHUB, key.encode())) == []


def test_an_old_secret_does_not_cover_for_a_new_one():
    assert kinds(edited("a", private_key(), private_key("EC "))) == ["secret"]


def test_a_secret_in_a_path_or_a_message_is_found_and_never_repeated():
    objections = screen([added(f".claude/{GITHUB}")], secrets, [], f"Use {HELD}")
    assert [objection.kind for objection in objections] == ["secret", "secret", "protected"]
    assert GITHUB not in repr(objections)
    assert HELD not in repr(objections)


@pytest.mark.parametrize(
    "comment", ["kingfisher:ignore", "gitleaks:allow", "pragma: allowlist secret"]
)
def test_an_allow_list_comment_never_excuses_a_value_that_we_hold(comment):
    assert kinds(edited("a", "", f"{GITHUB} # {comment}")) == []
    assert kinds(edited("a", "", f"ghp_{'h3Ld' * 9} # {comment}")) == ["secret"]


@pytest.mark.parametrize(
    "path",
    [
        *(".github/workflows/ci.yml", ".GitHub/Workflows/a\nb.yml", ".github/actions/a/run.sh"),
        *("tools/a/action.yml", "docs/CODEOWNERS", ".machinist.toml", ".gitmodules"),
        *(".gitlab-ci.yml", ".circleci/config.yml", "Jenkinsfile", "src/agents.md", "CLAUDE.md"),
        *("a/.claude/settings.json", ".codex/config.toml", ".mcp.json", ".cla\u200cude/a"),
    ],
)
def test_a_default_path_is_protected_from_every_kind_of_change(path):
    assert kinds(added(path), edited(path, "a", "b"), deleted(path)) == ["protected"] * 3


def test_ordinary_paths_pass():
    paths = [
        "src/a.py",
        ".github/ISSUE_TEMPLATE/a.md",
        "docs/workflows/a.yml",
        ".gitignore",
        "db.py",
    ]
    assert kinds(*map(added, paths), patterns=["db/**", "*/generated/", "", "# a"]) == []


@pytest.mark.parametrize("mode", ["100644", "120000"])
@pytest.mark.parametrize("path", [".github", ".github/workflows", ".claude", "db", "db/migrations"])
def test_nothing_may_take_the_place_of_a_protected_folder(path, mode):
    assert kinds(added(path, b"elsewhere", mode), patterns=["/DB/migrations/**"]) == ["protected"]


def test_a_link_may_not_take_the_place_of_a_folder_that_is_protected_at_any_depth():
    assert kinds(added("a/keys", b"elsewhere", "120000"), patterns=["keys/"]) == ["protected"]


def test_a_repository_adds_to_the_defaults_and_can_lift_one():
    patterns = ["migrations/**", "!AGENTS.md", "!.github/workflows/docs.yml"]
    paths = ["migrations/1.sql", "AGENTS.md", ".github/workflows/docs.yml", "CLAUDE.md"]
    assert [each.detail for each in screen([*map(added, paths)], secrets, patterns)] == [
        "migrations/1.sql would be added, and the pattern migrations/** protects it.",
        "CLAUDE.md would be added, and the pattern CLAUDE.md protects it.",
    ]


def test_a_broken_pattern_is_refused_with_a_remedy():
    with pytest.raises(FaultError, match="protected_paths"):
        kinds(patterns=["a\\"])


def test_a_nested_repository_may_be_removed_but_not_added_or_moved():
    assert kinds(added("a", mode="160000")) == ["nested"]
    assert kinds(ChangedFile("a", "160000", "160000", b"", b"")) == ["nested"]
    assert kinds(added("a/.GIT/config")) == ["nested"]
    assert kinds(deleted("a", mode="160000")) == []


@pytest.mark.parametrize(
    ("at_limit", "one_more", "path"),
    [
        ({"a": FILE_BYTES_MAX}, {"a": FILE_BYTES_MAX + 1}, "a"),
        (dict.fromkeys("abcdefgh", CHANGE_BYTES_MAX // 8), {"z": 1}, ""),
        (dict.fromkeys(map(str, range(FILES_MAX)), 1), {"z": 1}, ""),
    ],
    ids=["file", "change", "count"],
)
def test_a_change_may_reach_each_size_limit_but_not_pass_it(at_limit, one_more, path):
    assert oversize(at_limit) == []
    assert [(each.kind, each.path) for each in oversize(at_limit | one_more)] == [("size", path)]
