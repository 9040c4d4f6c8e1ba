import asyncio
import json
import socket
from contextlib import asynccontextmanager

import aiohttp
import pytest
from aiohttp import web

from machinist_config.gateway import GatewaySettings
from machinist_events.usage import Tokens
from machinist_gateway.call import BODY_MAX_BYTES
from machinist_gateway.gateway import open_gateway
from machinist_gateway.models import CALLS_AT_ONCE_MAX
from machinist_gateway.permit import Allowance, ModelAccess, Permit, Upstream
from machinist_testkit.model import ScriptedModel
from machinist_testkit.model_dialects import TOKENS_PER_CALL
from tests.gateway.harness import KEY, MESSAGES, Agent, access, agent_of, door, site

RESPONSES = "/openai/v1/responses"
CHAT = "/openai/v1/chat/completions"
HELLO = {"text": "hello"}


@asynccontextmanager
async def scripted(script, **options):
    with ScriptedModel(script) as model:
        async with agent_of(access(model.url, **options)) as agent:
            yield agent, model


@pytest.mark.parametrize("path", [MESSAGES, RESPONSES, CHAT])
async def test_every_form_of_reply_is_relayed_and_charged(path):
    forms = [(stream, gzip) for stream in (False, True) for gzip in (False, True)]
    async with scripted([HELLO | {"gzip": gzip} for _, gzip in forms]) as (agent, model):
        expected = Tokens()
        for stream, _ in forms:
            status, text = await agent.call(path, stream=stream)
            expected += TOKENS_PER_CALL
            assert (status, "hello" in text) == (200, True)
            assert (agent.traffic.tokens, agent.traffic.model_fault) == (expected, None)
    assert agent.access.allowance.tokens_left == 1_000_000 - expected.total
    assert {request.path for request in model.requests} == {"/" + path.split("/", 2)[2]}


async def test_the_vendor_gets_the_real_key_and_nothing_of_the_sandboxs_identity():
    async with scripted([HELLO]) as (agent, model):
        headers = {"anthropic-version": "2023-06-01", "openai-project": "other"}
        await agent.call(f"{MESSAGES}?beta=true", headers=headers)
        await agent.call(RESPONSES, token="other", headers={"x-api-key": agent.access.token})
    anthropic, openai = model.requests
    assert anthropic.path == "/v1/messages?beta=true"
    assert anthropic.headers["x-api-key"] == KEY
    assert anthropic.headers["anthropic-version"] == "2023-06-01"
    assert openai.headers["authorization"] == f"Bearer {KEY}"
    assert "openai-project" not in anthropic.headers
    assert agent.access.token not in str(model.requests)


async def test_the_beta_flag_of_a_subscription_joins_those_of_the_agent():
    with ScriptedModel([HELLO]) as model:
        upstream = Upstream("anthropic", model.url, frozendict({"anthropic-beta": "oauth"}))
        async with agent_of(ModelAccess((upstream,), Allowance(9))) as agent:
            await agent.call(headers={"anthropic-beta": "thinking, oauth"})
            assert (await agent.call(RESPONSES))[0] == 403
    assert model.requests[0].headers["anthropic-beta"] == "oauth,thinking"


async def test_another_steps_token_opens_nothing():
    async with scripted([HELLO]) as (agent, model):
        assert (await agent.call(token=access(model.url).token))[0] == 401
        async with door(Permit()) as gate:
            assert (await Agent(gate, agent.access).call())[0] == 401
    assert model.requests == []


async def test_leaving_the_visit_cuts_a_stream_charges_it_and_kills_the_token():
    with ScriptedModel([HELLO | {"cut": "stall"}]) as model:
        granted = access(model.url)
        request = (
            f"POST {MESSAGES} HTTP/1.1\r\nhost: x\r\nx-api-key: {granted.token}\r\n"
            'content-length: 15\r\n\r\n{"stream":true}'
        ).encode()
        async with open_gateway(GatewaySettings(), (), environ={}) as gateway:
            async with gateway.admit(Permit(model=granted)) as visit:
                inside, outside = socket.socketpair()
                serving = asyncio.create_task(visit.serve(outside))
                reader, writer = await asyncio.open_connection(sock=inside)
                writer.write(request)
                await asyncio.wait_for(reader.readuntil(b"hello"), 5)
            assert visit.traffic.tokens == Tokens(1000, 200, 1)
            await asyncio.wait_for(asyncio.gather(serving, reader.read()), 5)
            writer.close()
            late, outside = socket.socketpair()
            with late:
                late.sendall(request)
                await asyncio.wait_for(visit.serve(outside), 5)
    assert len(model.requests) == 1


@pytest.mark.parametrize(
    "line",
    [
        "GET /openai/v1/chat/completions",
        "POST /anthropic/v1/files",
        "POST /anthropic/v1/messages/batches",
        "POST /anthropic/v1/messages/../organizations/api_keys",
        "POST /openai/v1/batches",
        "POST /openai/v1/responses/resp_1/cancel",
    ],
)
async def test_only_inference_endpoints_are_reachable(line):
    async with scripted([HELLO]) as (agent, model):
        head = f"{line} HTTP/1.1\r\nhost: x\r\nx-api-key: {agent.access.token}\r\n"
        reply = await agent.door.ask(f"{head}content-length: 2\r\n\r\n{{}}".encode())
    assert reply.startswith(b"HTTP/1.1 403")
    assert model.requests == []


async def test_a_server_side_tool_never_reaches_the_vendor():
    async with scripted([HELLO]) as (agent, model):
        status, text = await agent.call(tools=[{"type": "web_search_20250305"}])
    assert (status, model.requests) == (400, [])
    assert "web_search_20250305" in text


async def test_an_oversized_request_is_refused():
    async with scripted([HELLO]) as (agent, model):
        head = f"POST {MESSAGES} HTTP/1.1\r\nhost: x\r\nx-api-key: {agent.access.token}\r\n"
        head += f"content-length: {BODY_MAX_BYTES + 2}\r\n\r\n{{}}"
        reply = await agent.door.ask(head.encode() + b" " * BODY_MAX_BYTES)
    assert (reply[:12], model.requests) == (b"HTTP/1.1 413", [])


@pytest.mark.parametrize(("path", "stop"), [(MESSAGES, 402), (RESPONSES, 400)])
async def test_a_spent_allowance_stops_every_step_that_shares_it(path, stop):
    async with scripted([HELLO], tokens=TOKENS_PER_CALL.total) as (first, model):
        assert (await first.call(path))[0] == 200
        assert not first.traffic.over_budget, "an answer that was paid for is kept"
        shared = ModelAccess(first.access.upstreams, first.access.allowance)
        async with agent_of(shared) as second:
            assert (await second.call(path))[0] == stop
    assert second.traffic.over_budget
    assert second.door.visit.exhausted.is_set()
    assert len(model.requests) == 1


async def test_a_burst_of_calls_cannot_outrun_the_allowance():
    async with scripted([HELLO | {"delay_s": 0.2}], tokens=1) as (agent, model):
        await asyncio.gather(*(agent.call() for _ in range(20)))
    assert 1 <= len(model.requests) <= CALLS_AT_ONCE_MAX


@pytest.mark.parametrize("path", [MESSAGES, RESPONSES, CHAT])
@pytest.mark.parametrize("cut", ["reset", "eof"])
async def test_a_stream_that_is_cut_short_is_charged_by_estimate(path, cut):
    async with scripted([{"text": "x" * 4000, "deltas": 100, "cut": cut}]) as (agent, _):
        calling = agent.call(path, stream=True, instructions="y" * 4000)
        (result,) = await asyncio.gather(calling, return_exceptions=True)
    assert isinstance(result, aiohttp.ClientPayloadError) == (cut == "reset")
    assert 1000 <= agent.traffic.tokens.input <= 1050
    assert 450 <= agent.traffic.tokens.output <= 650
    assert agent.traffic.model_fault.kind == "transient"


@pytest.mark.parametrize("status", [400, 401, 403, 429, 500])
@pytest.mark.parametrize("key", [KEY, "short-key"])
async def test_an_error_never_echoes_the_key(status, key):
    step = {"status": status, "error": {"message": f"bad {key}"}, "headers": {"x-seen": KEY}}
    async with scripted([step], key=key) as (agent, _):
        answered, text = await agent.call(RESPONSES)
    assert answered == status
    assert key not in text + str(agent.traffic.model_fault)
    assert agent.traffic.tokens == Tokens()


async def test_a_whole_reply_never_echoes_the_key():
    async with scripted([{"text": f"you sent {KEY}"}]) as (agent, _):
        assert "you sent [redacted]" in (await agent.call())[1]


async def test_a_rejected_key_is_not_quoted_even_in_part():
    async with scripted([{"status": 401, "error": {"message": f"{KEY[:8]}***"}}]) as (agent, _):
        _, text = await agent.call()
    assert KEY[:8] not in text + str(agent.traffic.model_fault)


async def test_an_error_inside_a_stream_is_scrubbed_across_chunks_and_diagnosed():
    event = {"type": "error", "error": {"type": "rate_limit_error", "message": f"slow {KEY}"}}
    line = f"data: {json.dumps(event)}\n\n".encode()

    async def stutter(request):
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(request)
        for half in (line[:-15], line[-15:]):
            await response.write(half)
            await asyncio.sleep(0.05)
        return response

    async with site(stutter) as vendor, agent_of(access(vendor.url)) as agent:
        _, text = await agent.call(stream=True)
    assert "slow [redacted]" in text
    assert agent.traffic.model_fault.kind == "limit"


async def test_the_key_does_not_follow_a_redirect():
    async with site() as elsewhere:
        step = {"status": 307, "headers": {"location": elsewhere.url}}
        async with scripted([step]) as (agent, _):
            await agent.call()
    assert elsewhere.requests == []
    assert "ANTHROPIC_BASE_URL" in agent.traffic.model_fault.remedy


async def test_a_fault_is_cleared_by_a_later_success():
    async with scripted([{"status": 429, "headers": {"Retry-After": 7}}, HELLO]) as (agent, _):
        await agent.call()
        await agent.call(f"{MESSAGES}/count_tokens")
        assert (agent.traffic.model_fault.kind, agent.traffic.model_fault.pause_s) == ("limit", 7)
        await agent.call()
        assert agent.traffic.model_fault is None


async def test_an_endpoint_that_is_down_is_a_transient_fault_and_costs_nothing():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        async with agent_of(access(f"http://127.0.0.1:{closed.getsockname()[1]}")) as agent:
            assert (await agent.call(system="some text"))[0] == 502
    assert (agent.traffic.model_fault.kind, agent.traffic.tokens) == ("transient", Tokens())
