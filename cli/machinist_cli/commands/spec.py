"""`machinist spec`: from a request to a filed issue. However it ends, the draft is not lost."""

import os
import re
from argparse import Namespace
from copy import replace
from functools import partial
from pathlib import Path

from machinist_cli.home import Home
from machinist_cli.onboarding.scope import repositories_of
from machinist_cli.spec import console
from machinist_cli.spec.agent import open_drafter
from machinist_cli.spec.draft import Draft, clean, read, write
from machinist_cli.spec.filing import Filing
from machinist_cli.spec.interview import Interview
from machinist_cli.spec.review import review, valid
from machinist_cli.spec.store import DraftFile, place_for, text_of
from machinist_cli.terminal import say
from machinist_cli.warming import until_warm
from machinist_config.settings import Settings
from machinist_events.faults import FaultError
from machinist_github import shapes
from machinist_github.session import GitHub, open_github
from machinist_screening.secrets import Secrets, held_values

_REQUEST_BYTES_MAX = 30_000  # half of an issue, which quotes it


async def main(arguments: Namespace) -> int:
    if (arguments.request is None) == (arguments.draft is None):
        raise FaultError("Say once what you want", 'Give "REQUEST", or --draft FILE.')
    given = None if arguments.draft is None else Path(arguments.draft).expanduser()
    draft = read(text_of(given)) if given else _from_request(arguments.request)
    home = Home.find()
    name = _repository(draft, arguments.repo, home.settings)
    async with open_github(home.settings.github, "write", say) as github:
        about = await github.repository(name).about()
        if about.archived:
            raise FaultError(f"{name} is archived", "Unarchive it first.")
        await until_warm()
        secrets = Secrets([*github.secrets, *held_values(os.environ)])
        file = DraftFile(place_for(home.path, given), secrets)
        file.save(replace(draft, repository=about.full_name))
        url = None
        try:
            if agreed := await _agree(arguments, home, github, about, file):
                url = await Filing(github.repository(about.full_name), file).submit(agreed)
                print(url, flush=True)
        finally:
            if not url:
                say(file.way_back)
    return 0 if url else 130


async def _agree(
    arguments: Namespace, home: Home, github: GitHub, about: shapes.Repository, file: DraftFile
) -> Draft | None:
    drafter = partial(open_drafter, home, github, about, file)
    interview = Interview(file, drafter, home.settings.limits.attempts)
    try:
        if (draft := file.load()).is_only_a_request:
            await interview.hold(draft, may_ask=not arguments.yes)
        if not arguments.yes:
            return await review(file, about.full_name, interview)
    except EOFError as error:
        raise FaultError(
            "The input ended before you confirmed the spec, so nothing was filed",
            "Answer at a terminal, or add --yes.",
        ) from error
    draft = valid(file, about.full_name)
    console.show(write(draft))
    return draft


def _from_request(request: str) -> Draft:
    if not (request := clean(request).strip()):
        raise FaultError("The request is empty", "Say what you want, in a sentence or more.")
    if len(request.encode()) > _REQUEST_BYTES_MAX:
        raise FaultError(f"The request is over {_REQUEST_BYTES_MAX:,} bytes", "Split it up.")
    return Draft(request=request)


def _repository(draft: Draft, clone: str | None, settings: Settings) -> str:
    if not (name := draft.repository):
        return repositories_of(clone or ".", settings)[0]
    if not re.fullmatch(r"[\w-]+/(?!\.\.?$)[\w.-]+", name, re.ASCII):
        raise FaultError(f"The draft's repository {name!r} is not owner/name", "Correct it.")
    if clone and name.casefold() not in map(str.casefold, repositories_of(clone, settings)):
        raise FaultError(
            f"The draft is for {name}, which {clone} is not a clone of",
            "Correct its Repository line, or --repo.",
        )
    return name
