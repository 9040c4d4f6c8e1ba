"""Untidy repositories, as intake, the runner and the publisher meet them."""

import tracemalloc
from copy import replace

import pytest

from machinist_agent_runner import prompt
from machinist_config.repository import RepositorySettings
from machinist_config.settings import GitHub, Settings
from machinist_events.faults import FaultError
from machinist_events.issue import IssueRef, Revision
from machinist_events.policy import Flags
from machinist_git.mirror import Mirrors
from machinist_git.objects import GITLINK, Entry
from machinist_github.session import open_github
from machinist_intake.admission import Admission, Request
from machinist_intake.caveats import caveats_of
from machinist_intake.policy import COMMANDS_MAX, SETTINGS_BYTES_MAX, environment_at
from machinist_publisher.push import push
from machinist_screening.text import opening
from tests.core.table import assigned


@pytest.fixture
def shop(github):
    shop = github.create_repository("acme/shop", {".machinist.toml": 'test = "true"'})
    shop.open_issue("Greet", None)
    return shop


@pytest.fixture
def mirrors(github, tmp_path):
    async def token(repository, refused=None):
        return github.token

    return Mirrors(tmp_path, token)


@pytest.fixture
async def mirror(shop, mirrors):
    return await mirrors.open(shop.full_name, shop.clone_url)


@pytest.fixture
async def consider(github, shop, mirrors):
    settings = Settings(github=GitHub(api_url=github.api_url))
    async with open_github(settings.github, "read", print, token=github.token) as session:
        admission = Admission(settings, session, mirrors)
        yield lambda **flags: admission.consider(
            Request(IssueRef(shop.full_name, 1), Flags(**flags)), None, None
        )


async def tip_of(mirror):
    return (await mirror.fetch("main"))["main"]


async def test_an_empty_repository_is_refused(shop, consider):
    shop.delete_branch("main")
    with pytest.raises(FaultError, match=r"no commit on main\. Push one"):
        await consider()


async def test_a_branch_that_shares_no_history_with_the_base_is_named(shop, consider):
    root = shop.git.commit(shop.git.tree_with({"a": ""}, None), [], "Start again", "maintainer")
    shop.force_push("machinist/issue-1", root)
    with pytest.raises(FaultError, match="no history in common") as caught:
        await consider()
    assert caught.value.fault.kind == "permanent"


async def test_a_flag_that_is_not_utf8_is_refused(consider):
    with pytest.raises(FaultError, match="not UTF-8"):
        await consider(test=("sh caf\udce9",))


@pytest.mark.parametrize("other", ["machinist", "machinist/issue-1/notes"])
async def test_a_branch_in_the_way_of_ours_is_named_and_not_retried(shop, mirror, other):
    shop.push({"a": ""}, branch=other)
    tip = await tip_of(mirror)
    with pytest.raises(FaultError, match="Rename the branch machinist") as caught:
        await push(mirror, replace(assigned().run, head=Revision(tip, tip)))
    assert caught.value.fault.kind == "permanent"


async def test_settings_that_cannot_work_are_refused_before_any_agent_runs(mirror):
    tip = await tip_of(mirror)

    async def read(**keys):
        given = RepositorySettings(**keys)
        return await environment_at(mirror.objects, tip, "acme/shop", Settings(), given)

    assert len((await read(setup=("true",) * COMMANDS_MAX)).setup) == COMMANDS_MAX
    for told, keys in {
        "over 100 commands": {"test": ("true",) * (COMMANDS_MAX + 1)},
        "over the limit of 50,000": {"env": frozendict(A="a" * SETTINGS_BYTES_MAX)},
        "is not a host": {"allow_hosts": ("https://pypi.org/",)},
        "protected_paths is not valid": {"protected_paths": ("a\\",)},
    }.items():
        with pytest.raises(FaultError, match=told):
            await read(**keys)


async def test_lfs_and_submodules_are_noticed_wherever_they_are(shop, mirror):
    objects = mirror.objects
    shop.push({".gitattributes": "# *.psd filter=lfs\r\n"})
    assert await caveats_of(objects, await tip_of(mirror), "") == ()
    shop.push({"art/.gitattributes": "*.psd filter=lfs\r\n"})
    tip = await tip_of(mirror)
    linked = await objects.graft(tip, {"lib": Entry(GITLINK, tip)})
    submodules, lfs = await caveats_of(objects, linked, "")
    assert (submodules[:10], lfs[:7]) == ("Submodules", "Git LFS")


async def test_a_huge_file_and_its_diff_are_never_held_whole(shop, mirror):
    objects, base = mirror.objects, await tip_of(mirror)
    shop.push({"huge": (b"\xe9" * 999 + b"\n") * 8_000, "small": "text"})
    head = await tip_of(mirror)
    shas = [entry.sha for entry in (await objects.listing(head, "huge", "small")).values()]
    tracemalloc.start()
    try:
        assert await objects.contents(shas, 1_000_000) == [b"", b"text"]
        diff = opening(*await objects.diff(base, head, 1_000))
        assert tracemalloc.get_traced_memory()[1] < 2_000_000
    finally:
        tracemalloc.stop()
    assert "2 files changed" in diff
    assert diff.endswith(" bytes cut]\n")


def test_a_prompt_file_is_read_as_it_was_saved_and_within_its_limit(tmp_path):
    (tmp_path / "Planner.md").write_bytes("Plané.\r\n".encode("utf-16"))
    assert prompt.load_pages(tmp_path)["planner"] == "Plané.\n"
    (tmp_path / "fixer.md").write_bytes(b"x" * 200_001)
    with pytest.raises(FaultError, match=r"fixer\.md is over the limit"):
        prompt.load_pages(tmp_path)
