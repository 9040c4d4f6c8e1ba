"""Answers that are too large or make no sense, and a repository that has moved."""

import gzip

import pytest
from aiohttp import web

from machinist_events.faults import FaultError
from machinist_github.closure import closure_of
from machinist_github.connection import ANSWER_BYTES_MAX
from tests.core.table import assigned


async def test_an_endless_answer_is_refused_at_the_limit(sign_in, serve):
    sent_bytes = 0

    async def endless():
        nonlocal sent_bytes
        while sent_bytes < 2 * ANSWER_BYTES_MAX:
            sent_bytes += 2**20
            yield b" " * 2**20

    url = await serve(lambda _: web.Response(body=endless()))
    with pytest.raises(FaultError, match="over the limit"):
        await (await sign_in(api_url=url)).repository("acme/shop").about()
    assert sent_bytes < 2 * ANSWER_BYTES_MAX


async def test_a_packed_answer_is_read_and_is_judged_by_its_unpacked_size(sign_in, serve):
    def packed(request):
        body = b" " * int(request.query["spaces"]) + b"[1]"
        return web.Response(body=gzip.compress(body, 1), headers={"content-encoding": "gzip"})

    api = (await sign_in(api_url=await serve(packed))).repository("acme/shop").api
    assert await api.get("/?spaces=1", list[int]) == [1]
    with pytest.raises(FaultError, match="over the limit"):
        await api.get(f"/?spaces={ANSWER_BYTES_MAX}", list[int])


@pytest.mark.parametrize("status", [200, 404])
@pytest.mark.parametrize(
    "body", [b'{"message": "\xff"}', b'{"a":' * 500_000], ids=["bytes", "deep"]
)
async def test_an_answer_that_is_no_json_is_a_fault(sign_in, serve, status, body):
    url = await serve(lambda _: web.Response(status=status, body=body))
    with pytest.raises(FaultError, match="is not GitHub's" if status == 200 else "Not Found"):
        await (await sign_in(api_url=url)).repository("acme/shop").api.get("/", object)


async def test_a_renamed_repository_is_not_taken_for_a_closed_issue(sign_in, serve):
    url = await serve(lambda _: web.Response(status=301, headers={"location": "/repositories/7"}))
    with pytest.raises(FaultError, match="has moved: use its new address"):
        await closure_of((await sign_in(api_url=url)).repository("acme/shop"), assigned().run)
