import pytest

from machinist_cli import target
from machinist_config.settings import GitHub, Settings
from machinist_events.faults import FaultError
from machinist_events.issue import IssueRef
from machinist_github.addresses import parse_remote

API = "https://api.github.com"
SETTINGS = Settings(github=GitHub(api_url=API))


@pytest.mark.parametrize(
    "text",
    [
        "acme/shop.js#12",
        " https://github.com/acme/shop.js/issues/12\r\n",
        "HTTPS://WWW.GitHub.com/acme/shop.js/issues/12/",
        "github.com/acme/shop.js/issues/12#issuecomment-3",
        "https://github.com/acme/shop.js/issues/12?notification=1",
    ],
)
def test_an_issue_as_people_paste_it(text):
    assert target.named(text, SETTINGS) == IssueRef("acme/shop.js", 12)
    assert target.in_prompt(f"Complete <{text}>.", SETTINGS, None) == IssueRef("acme/shop.js", 12)


@pytest.mark.parametrize(
    "text", ["", "acme/shop", "acme/..#1", "a b/c#1", "a/b#0", "a/*#1", "a/b#٣", "http://[/a/b"]
)
def test_anything_else_is_refused(text):
    with pytest.raises(FaultError, match="is not an issue"):
        target.named(text, SETTINGS)


@pytest.mark.parametrize(
    ("remote", "name"),
    [
        ("git@github.com:acme/shop.js.git", "acme/shop.js"),
        ("work-alias:acme/shop", "acme/shop"),
        ("ssh://git@ssh.github.com:443/acme/shop.git", "acme/shop"),
        ("https://user:secret@github.com/acme/shop/", "acme/shop"),
        ("https://example.org/acme/shop.git", None),
        ("/srv/shop", None),
    ],
)
def test_a_remote_names_its_repository(remote, name):
    assert parse_remote(remote, API) == name


@pytest.mark.parametrize("prompt", ["完成acme/shop#12。", "«github.com/acme/shop/issues/12»"])
def test_a_prompt_in_any_script_names_its_issue(prompt):
    assert target.in_prompt(prompt, SETTINGS, None) == IssueRef("acme/shop", 12)
