import asyncio

import pytest

from machinist_events.tasks import beside
from machinist_intake.rota import rota


@pytest.mark.parametrize(("newcomers_wait", "polled"), [(False, ["old", "new"]), (True, ["old"])])
async def test_a_newcomer_may_wait_its_turn_and_what_was_there_at_the_start_never_does(
    newcomers_wait, polled
):
    listings, seen, over = [["old"], ["old", "new"]], [], asyncio.Event()

    async def subjects():
        if listings:
            return listings.pop(0)
        over.set()
        return ["old", "new"]

    async def poll(key):
        seen.append(key)

    async with beside(rota(subjects, poll, 3600, 1, newcomers_wait=newcomers_wait)):
        await over.wait()
    assert seen == polled
