import random
from dataclasses import replace

import pytest

from machinist_events.faults import FaultError
from tests.sandbox.harness import checkout, environment, every_kind, one_kind, output

FILE, PROGRAM, LINK, GITLINK, GONE = "100644", "100755", "120000", "160000", "000000"
COMMIT = "git -c user.name=test -c user.email=test@localhost commit -q --allow-empty -m Edit"


@pytest.fixture
def changes_after(sandbox, repository):
    async def collect(script, files, *setup, change=None):
        source = repository.source(files, change)
        async with checkout(sandbox, source, environment(*setup)) as workspace:
            await output(workspace, f"set -e; {script}")
            return repository.changes(await workspace.collect(), source.head)

    return collect


@one_kind
async def test_committed_and_loose_edits_become_one_commit(changes_after):
    names = ("committed", "deleted", "tool", "to-folder", "to-pipe", "to-file/a", "linked/a")
    script = """
        echo edit >> committed; git commit -qam Edit; rm deleted; chmod +x tool; ln -s /etc link
        rm -r to-* linked; mkdir to-folder; touch to-folder/a to-file; mkfifo to-pipe pipe
        ln -s to-folder linked; touch ignored "$(printf 'odd\\n\\377 *')" ./-n
        """
    assert await changes_after(script, dict.fromkeys(names, "") | {".gitignore": "ignored"}) == {
        **dict.fromkeys(["committed", "to-folder/a", "to-file", "odd\n\udcff *", "-n"], FILE),
        **dict.fromkeys(["deleted", "to-folder", "to-pipe", "to-file/a", "linked/a"], GONE),
        "tool": PROGRAM,
        "link": LINK,
        "linked": LINK,
    }


@one_kind
async def test_an_untouched_tree_is_an_empty_commit_whatever_its_attributes(changes_after):
    files = {
        ".gitattributes": "*.txt text\n*.bat eol=crlf\n*.bin filter=lfs -text\n*.c ident\n",
        ".gitignore": "*.log\n",
        "crlf.txt": "a\r\nb\r\n",
        "plain.bat": "a\nb\n",
        "mixed.bat": "a\r\nb\n",
        "large.bin": "version https://git-lfs.github.com/spec/v1\n",
        "old.c": "$Id: 1234 $\n",
        "tracked.log": "kept\n",
        "module": (GITLINK, "1" * 40),
    }
    assert await changes_after("touch *; rm -rf .git", files) == {}


@one_kind
async def test_an_edit_is_seen_although_it_keeps_the_size_and_the_time(changes_after):
    script = "touch -r a /tmp/time; echo 2 > a; touch -r /tmp/time a; echo more >> tracked.log"
    files = {"a": "1\n", ".gitignore": "*.log\n", "tracked.log": ""}
    # With an old time, git does not double-check the file as it does one that was just written.
    setup = "sleep 1"
    assert await changes_after(script, files, setup) == {"a": FILE, "tracked.log": FILE}


@one_kind
async def test_what_setup_did_is_not_the_agents_work(changes_after):
    files = dict.fromkeys(["lock", "both", "undone", "removed", "src/a"], "1\n")
    setup = (
        "mkdir env out; touch env/tool out/old src/made; echo 2 | tee lock both undone; rm removed"
    )
    script = "touch env/more out/new src/new lock; echo 3 > both; git checkout -q undone"
    assert await changes_after(script, files, setup, change={"out/kept": ""}) == dict.fromkeys(
        ["both", "out/new", "src/new"], FILE
    )


@one_kind
async def test_nested_repositories_show_as_gitlinks(changes_after):
    script = f"git init -q empty; touch empty/a; git init -q full; cd full; {COMMIT}"
    assert await changes_after(script, None) == {"empty": GITLINK, "full": GITLINK}


@every_kind
async def test_nothing_planted_in_git_runs_when_we_collect_or_switch(sandbox, repository):
    source = repository.source({"a": "1\n"})
    # Git looks inside a submodule only while it is at the recorded commit.
    source = replace(
        source, head=repository.commit({"module": (GITLINK, source.base)}, source.base)
    )
    plant = f"""
        set -e; printf '#!/bin/sh\\ntouch %s/ran; cat\\n' ~ > ~/trap; chmod +x ~/trap
        echo '* filter=trap' > .gitattributes; echo 2 > a
        git clone -q . module; git -C module checkout -q {source.base}
        for hook in post-index-change reference-transaction; do cp ~/trap .git/hooks/$hook; done
        for file in .git/config module/.git/config ~/.gitconfig; do
            for key in core.fsmonitor filter.trap.clean filter.trap.smudge; do
                git config -f $file $key ~/trap
            done
        done
        """
    async with checkout(sandbox, source) as workspace:
        await output(workspace, plant)
        changes = repository.changes(await workspace.collect(), source.head)
        await workspace.switch(repository.commit({"a": "3\n"}, source.head))
        assert await output(workspace, "ls ~; cat a") == "trap\n3\n"
    assert changes == {".gitattributes": FILE, "a": FILE}


@one_kind
@pytest.mark.parametrize("script", ["truncate -s 50G big", "head -c 101M /dev/urandom > big"])
async def test_a_change_past_the_limit_is_refused(changes_after, script):
    with pytest.raises(FaultError, match="larger than 100 MB"):
        await changes_after(script, None)


@one_kind
async def test_small_edits_to_large_files_make_a_small_bundle(sandbox, repository):
    noise = random.Random(0)
    source = repository.source({f"{n}/data": noise.randbytes(100_000).hex() for n in range(5)})
    async with checkout(sandbox, source) as workspace:
        await output(workspace, "echo more | tee -a */data")
        assert len(await workspace.collect()) < 10_000
