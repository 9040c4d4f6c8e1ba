"""The workflow that `init --actions` writes. It names no address that we cannot vouch for."""

import json
import re
from importlib.metadata import distribution
from importlib.resources import files
from pathlib import Path

from machinist_cli.onboarding.project import ask_git
from machinist_cli.onboarding.proposal import quoted
from machinist_github.addresses import parse_remote, web_host

FILE = ".github/workflows/machinist.yml"
VARIABLE = "MACHINIST_REPOSITORY"

_FROM_VARIABLE = """\
      - name: Require the repository that holds Machinist
        if: vars.MACHINIST_REPOSITORY == ''
        run: |
          echo "::error::Set the Actions variable MACHINIST_REPOSITORY to the owner/name of your copy of Machinist."
          exit 2
      - uses: actions/checkout@v7
        with:
          repository: ${{ vars.MACHINIST_REPOSITORY }}
          ref: ${{ vars.MACHINIST_REF }} # a commit or a tag; unset, its default branch
          token: ${{ secrets.MACHINIST_SOURCE_TOKEN || github.token }} # if that copy is private
          path: machinist
          persist-credentials: false
      - uses: ./machinist"""  # noqa: E501


def text(action: str | None, label: str, executor: str) -> str:
    values = {
        "SOURCE": f"      - uses: {action}" if action else _FROM_VARIABLE,
        "CONDITION": quoted(f"github.event.label.name == '{label.replace("'", "''")}'"),
        "LABEL": quoted(label),
        "EXECUTOR": executor,
    }
    template = files("machinist_cli.onboarding").joinpath("workflow.yml").read_text()
    return re.sub(r"@([A-Z]+)@", lambda found: values[found[1]], template)


def install_record() -> str | None:
    return distribution("machinist-foreman").read_text("direct_url.json")


def action_address(record: str | None, api_url: str) -> str | None:
    """`owner/name@commit`, if the installer's record leads to a commit on this GitHub."""
    origin = json.loads(record or "{}")
    url, commit = origin.get("url", ""), origin.get("vcs_info", {}).get("commit_id")
    if url.startswith("file:"):
        clone = Path.from_uri(url)
        url = ask_git(clone, "config", "--local", "remote.origin.url") or ""
        # The newest commit of ours that is known to have been pushed.
        commit = ask_git(clone, "merge-base", commit or "HEAD", "origin/HEAD")
        if ask_git(clone, "cat-file", "-e", f"{commit}:action.yml") is None:
            return None
    is_here = re.search(rf"[@/]{re.escape(web_host(api_url))}[:/]", url)
    name = parse_remote(url, api_url) if is_here else None
    return f"{name}@{commit}" if name and commit else None
