from tests.sandbox.harness import checkout, environment, one_kind, output


@one_kind
async def test_switching_changes_tracked_files_and_keeps_what_setup_made(sandbox, repository):
    source = repository.source(
        dict.fromkeys(["a", "patched", "stray"], "base\n"), {"new": "head\n"}
    )
    env = environment("echo setup | tee made > patched")
    show = "grep -r . --exclude-dir=.git | sort; git rev-parse HEAD"
    async with checkout(sandbox, source, env, setup="head") as workspace:
        await output(workspace, "echo test > stray")
        for commit, expected in [
            (repository.commit({"a": "one\n", "new": None}, source.head), ["a:one", "made:setup"]),
            (source.head, ["a:base", "made:setup", "new:head"]),
        ]:
            await workspace.switch(commit)
            seen = (await output(workspace, show)).split()
            assert seen == [*expected, "patched:setup", "stray:base", commit]


@one_kind
async def test_bytecode_of_the_earlier_commit_is_not_reused(sandbox, repository):
    source = repository.source({"value.py": "print(1)\n"})
    async with checkout(sandbox, source) as workspace:
        # A time ahead stands for "within the same second", which a test cannot arrange.
        script = "touch -d '1 hour' value.py; stat -c %Y value.py"
        before_s = int(await output(workspace, script))
        await workspace.switch(repository.commit({"value.py": "print(2)\n"}, source.head))
        assert int(await output(workspace, "stat -c %Y value.py")) > before_s


@one_kind
async def test_new_attributes_apply_to_files_that_did_not_change(sandbox, repository):
    source = repository.source({"a.bat": "line\n"}, {".gitattributes": "*.bat eol=crlf\n"})
    async with checkout(sandbox, source) as workspace:
        assert await output(workspace, "cat a.bat; git status -s") == "line\r\n"


@one_kind
async def test_links_that_a_command_left_do_not_lead_a_switch_into_our_notes(sandbox, repository):
    source = repository.source({"folder/config": ""})
    plant = "rm -rf .git folder; ln -s /machinist/notes .git; ln -s /machinist/notes folder"
    async with checkout(sandbox, source) as workspace:
        await output(workspace, plant)
        commit = repository.commit({"folder/config": "[core]\n"}, source.head)
        await workspace.switch(commit)
        check = "test ! -e /machinist/notes/config; cat /machinist/notes/HEAD folder/config"
        assert await output(workspace, f"set -e; {check}") == f"{commit}\n[core]\n"
