"""One whole run through every oddity that a real repository may hold."""

import os

from machinist_testkit.agent.script import Turn

BASE = "リリース/v1.0+é#2"
NAMES = ["two\nlines", '"quoted" it\'s', "-rf", "caf\udce9", " a*[b]?\\ ", ":(top)x", "ملف/مجلد"]
BINARY = bytes(range(256)) * 1_000
SETTINGS = '# Café\r\ntest = ["./check"]\r\nsetup = "echo made > \'made\\nby setup\'"'
FILES = {
    "real.toml": SETTINGS.encode("utf-16"),
    "check": "#!/bin/sh\n"
    r"printf 'caf\351 \033[31m\0\n'; head -c 1000000 /dev/zero | tr '\0' '\377'"
    "\n! grep -q broken greeting.txt",
    "greeting.txt": "hello",
    ".gitattributes": "* text=auto\r\n*.bat eol=crlf\r\n*.bin binary\r\nkept export-ignore",
    "run.bat": "echo\n",
    "kept": "",
    "art/.gitattributes": "*.psd filter=lfs diff=lfs merge=lfs -text\n",
    "art/a.psd": "version https://git-lfs.github.com/spec/v1\n",
    "data.bin": BINARY,
    "was a file": "",
    "was a folder/file": "",
    "Readme": "upper",
    "readme": "lower",
    **{f"tests/{name}": "old\n" for name in NAMES},
}
# Each byte of the names reaches the shell through a glob.
IMPLEMENTER = r"""
    set -e
    test -x check && test -L .machinist.toml && test -f kept
    head -c 1000000 /dev/zero | tr '\0' '\376' >&2
    find tests -type f -exec sh -c 'printf "new\351" >> "$1"' - {} \;
    printf 'more\r\n' >> run.bat; printf 'more\r\n' >> dos.txt; printf '\0' >> data.bin
    chmod +x readme; rm -r was* dangling; mkdir 'was a file'; touch 'was a file/in' 'was a folder'
    ln -s "$(printf '/no/where\377')" link; touch ./"$(printf -- '-new\n\377')"
    echo broken > greeting.txt
"""


def entries(repo, revision):
    rows = os.fsdecode(repo.git.output("ls-tree", "-r", "-z", revision)).split("\0")[:-1]
    return {path: about.split()[::2] for about, path in (row.split("\t", 1) for row in rows)}


def add_submodule(repo):
    rows = repo.git.output("ls-tree", "-z", BASE) + f"160000 commit {'1' * 40}\tlib\0".encode()
    tree = repo.git.text("mktree", "-z", "--missing", stdin=rows)
    repo.force_push(BASE, repo.git.commit(tree, [repo.branches[BASE]], "Add lib", "maintainer"))


def test_an_untidy_repository_gets_a_ready_pull_request_and_keeps_every_byte(scene, tmp_path):
    folder = tmp_path / "extras"
    folder.mkdir()
    (folder / ".machinist.toml").symlink_to("real.toml")
    (folder / "dangling").symlink_to("../nowhere")
    (folder / "AGENTS.md").symlink_to("AGENTS.md")
    (folder / "dos.txt").write_bytes(b"committed against its attribute\r\n")
    repo = scene.repo = scene.github.create_repository(
        "Acme/.un.tidy-", folder, default_branch=BASE
    )
    repo.push(FILES)
    add_submodule(repo)
    scene.issue = repo.open_issue("--مرحبا 世界 👩‍👩‍👧 $(date) " * 10, None)
    scene.issue.comment("\ufeff안녕\r\n", by="maintainer")
    scene.configure(sandbox="output_kb = 64")
    scene.agents(implementer=Turn(shell=IMPLEMENTER))

    scene.run().exits(0)

    assert (scene.pull.base, scene.pull.draft) == (BASE, False)
    before, after = entries(repo, BASE), entries(repo, scene.branch)
    assert before.keys() - after.keys() == {"dangling", "was a file", "was a folder/file"}
    assert after.keys() - before.keys() == {"link", "-new\n\udcff", "was a file/in", "was a folder"}
    assert [after[path][0] for path in ("check", "readme", "link")] == [*["100755"] * 2, "120000"]
    assert all(after[path] == before[path] for path in ("kept", "lib", "Readme", ".machinist.toml"))
    expected = {
        "run.bat": b"echo\nmore\n",
        "dos.txt": b"committed against its attribute\r\nmore\r\n",
        "data.bin": BINARY + b"\0",
        "link": b"/no/where\xff",
        **{f"tests/{name}": b"old\nnew\xe9" for name in NAMES},
    }
    for path, content in expected.items():
        assert repo.git.output("cat-file", "blob", after[path][1]) == content, ascii(path)

    events = scene.events()
    [assigned] = [each for each in events if each["type"] == "issue.assigned"]
    assert (assigned["issue"]["body"], assigned["remarks"][0]["body"]) == ("", "안녕")
    results = [each["result"] for each in events if each["type"] == "step.succeeded"]
    _, red, green = [each for each in results if each["kind"] == "tested"]
    assert "bytes cut]" in red["trial"]["runs"][0]["excerpt"]
    assert len(green["old_tests"]["paths"]) == len(NAMES)
    for words in ("Round 2", "Submodules are not", "LFS content is not"):
        assert words in scene.comment.body
