import asyncio

import pytest

from machinist_cli.home import Home
from machinist_config.settings import Settings
from machinist_events.pause import Pause


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path / "home", Settings())


async def is_held_back(call):
    task = asyncio.ensure_future(call)
    await asyncio.wait([task], timeout=0.3)
    return task.cancel()


async def meet_limit(github, session, notices):
    """Meet a limit of ten minutes, and give up on the call once a notice has come."""
    github.on("GET", "*/issues/1").rate_limit("quota", wait_s=600)
    call = asyncio.create_task(session.repository("acme/shop").issue(1))
    assert "rate limit" in await asyncio.wait_for(notices.get(), 30)
    call.cancel()


async def test_a_call_waits_out_one_limit_after_another(github, shop, sign_in):
    github.on("POST", "*/comments").rate_limit("quota")
    github.on("POST", "*/comments").rate_limit("retry-after")
    notices = []
    await (await sign_in(say=notices.append)).repository("acme/shop").add_comment(1, "Hello")
    assert [each.reply.status for each in github.exchanges] == [403, 429, 201]
    assert len(notices) == 2


@pytest.mark.parametrize("as_app", [False, True])
async def test_a_pause_holds_for_all_who_share_the_credential_and_no_others(
    github, shop, sign_in, stack, home, as_app
):
    app = github.create_app() if as_app else None
    buses = [await stack.enter_async_context(home.bus(None)) for _ in range(2)]
    notices = asyncio.Queue()
    intake = await sign_in("read", app=app, bus=buses[0])
    publisher = await sign_in("write", app=app, bus=buses[1], say=notices.put_nowait)
    stranger = await sign_in(bus=buses[1], token=github.token_for("stranger"))
    await meet_limit(github, intake, notices)
    sent = len(github.exchanges)
    assert await is_held_back(publisher.repository("acme/shop").add_comment(1, "Hello"))
    assert len(github.exchanges) == sent
    assert await stranger.login() == "stranger"


async def test_a_pause_outlives_the_process_and_its_nats(github, shop, sign_in, stack, home):
    notices = asyncio.Queue()
    bus = await stack.enter_async_context(home.bus(None))
    await sign_in(bus=bus, say=notices.put_nowait)
    await meet_limit(github, await sign_in(bus=bus), notices)
    await stack.aclose()
    later = await sign_in(bus=await stack.enter_async_context(home.bus(None)))
    assert await is_held_back(later.login())
    assert len(github.exchanges) == 1


async def test_the_longer_of_two_pauses_met_at_once_is_the_one_kept(stack, home):
    bus = await stack.enter_async_context(home.bus(None))
    lengths = []
    long, short, later = Pause(print), Pause(print), Pause(lengths.append)
    for pause in (long, short):
        await stack.enter_async_context(pause.shared(bus, "token"))
    stored = await bus.client.subscribe("$KV.machinist-pauses.*")
    await asyncio.gather(long.hold(600), short.hold(1))
    for _ in ("the long one", "the short one", "the long one again"):
        await stored.next_msg(30)
    await stack.enter_async_context(later.shared(bus, "token"))
    assert lengths[0] > 500


async def test_requests_and_workers_send_nothing_to_nats(shop, sign_in, stack, home):
    bus = await stack.enter_async_context(home.bus(None))
    session = await sign_in(bus=bus)
    sent = bus.client.stats["out_msgs"]
    await session.repository("acme/shop").issue(1)
    await sign_in("clone", bus=bus)
    assert bus.client.stats["out_msgs"] == sent
