"""Every connection here goes to a loopback server of the test's own.

A host counts as public when the test's name server gives it a documentation address. Such a host
is only ever reached through a second gateway, which plays the upstream proxy and knows better.
"""

import asyncio
import os
import ssl
from contextlib import asynccontextmanager

import pytest

from machinist_events.faults import FaultError
from machinist_gateway.gateway import CONNECTIONS_MAX
from machinist_gateway.permit import Permit
from machinist_gateway.proxy import HOSTS_RECORDED_MAX
from machinist_testkit.model import ScriptedModel
from tests.gateway.harness import Names, access, agent_of, door, site

SETUP = Permit(any_public_host=True)


def connect(authority):
    return f"CONNECT {authority} HTTP/1.1\r\nhost: {authority}\r\n\r\n".encode()


def names(address="127.0.0.1"):
    return Names({"index.test": address})


@asynccontextmanager
async def behind_a_proxy(permit, known=None):
    async with (
        door(private_hosts=["index.test"], names=names()) as upstream,
        door(permit, proxy=upstream.url, names=known or names("192.0.2.1")) as entrance,
    ):
        yield entrance


async def test_a_named_private_host_is_open_to_every_permit_at_the_address_that_was_checked():
    known = names()
    async with site() as server, door(private_hosts=["*.TEST"], names=known) as entrance:
        assert await entrance.get(f"http://index.test:{server.port}/a?b=%20") == (200, "hello")
    assert (known.asked, server.requests[0].raw_path) == (["index.test"], "/a?b=%20")
    assert entrance.visit.traffic.hosts == {f"index.test:{server.port}"}


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "index.test", "[::ffff:127.0.0.1]"])
@pytest.mark.parametrize("method", ["GET", "CONNECT"])
async def test_a_private_address_is_refused_even_to_setup(host, method):
    permit = Permit(frozenset([host]), any_public_host=True)
    known = Names(dict.fromkeys(["index.test", "localhost", "::ffff:127.0.0.1"], "127.0.0.1"))
    async with (
        site() as server,
        door(permit, names=known, private_hosts=["127.0.0.1:1"]) as entrance,
    ):
        authority = f"{host}:{server.port}"
        get = f"GET http://{authority}/ HTTP/1.1\r\nhost: {authority}\r\n\r\n".encode()
        reply = await entrance.ask(get if method == "GET" else connect(authority))
    assert reply.startswith(b"HTTP/1.1 403")
    assert b"add it to sandbox.private_hosts" in reply
    assert entrance.visit.traffic.refused == {authority: "sandbox.private_hosts"}
    assert (server.requests, entrance.visit.traffic.hosts) == ([], set())


async def test_a_loopback_address_is_reported_with_the_one_key_that_would_open_it():
    async with site() as server, door() as entrance:
        await entrance.get(server.url)
    assert entrance.visit.traffic.refused == {server.authority: "sandbox.private_hosts"}


async def test_a_host_outside_the_permit_is_refused_without_a_look_up():
    known = Names()
    async with door(Permit(frozenset(["index.test"])), names=known) as entrance:
        status, text = await entrance.get("http://Other.test/")
    assert (status, known.asked) == (403, [])
    assert "other.test is not an allowed host. To allow it, add it to allow_hosts." in text
    assert entrance.visit.traffic.refused == {"other.test": "allow_hosts"}


async def test_what_setup_reached_is_a_permit_for_later_steps():
    async with site() as server:
        url = f"http://index.test:{server.port}/"
        async with behind_a_proxy(SETUP) as setup:
            assert await setup.get(url) == (200, "hello")
        async with behind_a_proxy(Permit(frozenset(setup.visit.traffic.hosts))) as later:
            assert await later.get(url) == (200, "hello")


@pytest.mark.parametrize("address", ["192.0.2.1", None])
async def test_tls_passes_through_an_upstream_proxy_which_may_alone_know_the_name(
    authority, address
):
    known = names(address) if address else Names()
    trusting = ssl.create_default_context(cafile=authority.file)
    async with site(tls=authority.tls) as server, behind_a_proxy(SETUP, known) as entrance:
        assert await entrance.get(f"https://index.test:{server.port}", ssl=trusting) == (
            200,
            "hello",
        )


@pytest.mark.parametrize("address", ["127.0.0.1", "192.0.2.1 127.0.0.1"])
async def test_an_upstream_proxy_does_not_open_private_addresses(address):
    async with site() as server, behind_a_proxy(SETUP, names(address)) as entrance:
        assert (await entrance.get(f"http://index.test:{server.port}/"))[0] == 403


async def test_an_unknown_bare_name_is_not_left_to_the_upstream_proxy():
    async with site() as upstream, door(SETUP, proxy=upstream.url) as entrance:
        assert (await entrance.get("http://intranet/"))[0] == 502
    assert upstream.requests == []


async def test_a_refusal_by_the_upstream_proxy_is_told():
    async with behind_a_proxy(SETUP) as entrance:
        assert b"upstream proxy answered 403" in await entrance.ask(connect("other.test:443"))


async def test_the_usual_variables_name_the_proxy_its_login_and_its_exceptions():
    async with site() as upstream, site() as server:
        environ = {"HTTP_PROXY": f"me:p%40ss@{upstream.authority}", "no_proxy": "index.test"}
        async with door(environ=environ, private_hosts=["*.test"], names=names()) as entrance:
            await entrance.get("http://other.test/")
            await entrance.get(f"http://index.test:{server.port}/")
            assert entrance.gateway.secrets == ["p@ss"]
            assert "p%40ss" not in str(entrance.gateway.sandbox_env(entrance.url))
    assert [each.headers["proxy-authorization"] for each in upstream.requests] == [
        "Basic bWU6cEBzcw=="
    ]
    assert ["proxy-authorization" in each.headers for each in server.requests] == [False]


async def test_a_tunnel_carries_early_and_large_data_and_a_half_close():
    async def mirror_back(reader, writer):
        writer.write(await reader.read())
        writer.close()

    data = os.urandom(4_000_000)
    async with (
        await asyncio.start_server(mirror_back, "127.0.0.1", 0) as server,
        door(private_hosts=["127.0.0.1"]) as entrance,
    ):
        reply = await entrance.ask(
            connect(f"127.0.0.1:{server.sockets[0].getsockname()[1]}") + data
        )
    assert reply == b"HTTP/1.1 200 OK\r\n\r\n" + data


async def test_a_plain_request_keeps_its_body_and_cannot_name_another_site():
    async with site() as server, door(private_hosts=["127.0.0.1"]) as entrance:
        head = f"POST {server.url}/ HTTP/1.1\r\nhost: other.test\r\n"
        reply = await entrance.ask(
            f"{head}transfer-encoding: chunked\r\n\r\n3\r\n ab\r\n0\r\n\r\n"
            f"{head}content-length: 3\r\n\r\n cd".encode()
        )
    assert b"hello ab" in reply
    assert reply.endswith(b"hello cd")
    assert {request.headers["host"] for request in server.requests} == {server.authority}


@pytest.mark.parametrize(
    "line", ["nonsense", "CONNECT *.test:443", "GET ftp://a.test/", "GET http://[a/", "GET /é"]
)
async def test_a_malformed_request_is_answered_and_harms_nothing(line):
    async with door(SETUP) as entrance:
        reply = await entrance.ask(f"{line} HTTP/1.1\r\nhost: x\r\n\r\n".encode())
    assert reply.startswith(b"HTTP/1.1 400")


async def test_a_step_cannot_fill_the_record_or_hold_connections_without_end():
    async with door() as entrance:
        lines = (f"GET http://h{n}.test/ HTTP/1.1\r\nhost: x\r\n\r\n" for n in range(300))
        await entrance.ask("".join(lines).encode())
        assert len(entrance.visit.traffic.refused) == HOSTS_RECORDED_MAX
        streams = [await entrance.send(b"") for _ in range(CONNECTIONS_MAX + 1)]
        assert await asyncio.wait_for(streams[-1][0].read(), 5) == b""
        for _, writer in streams:
            writer.close()


async def test_a_model_behind_a_private_authority_and_a_proxy_is_reached_once_trusted(authority):
    with ScriptedModel([{"text": "hello"}]) as model:
        model.socket = authority.tls.wrap_socket(model.socket, server_side=True)
        async with door(private_hosts=["index.test"], names=names()) as upstream:
            granted = access(f"https://index.test:{model.server_port}")
            async with agent_of(granted, proxy=upstream.url) as agent:
                assert (await agent.call())[0] == 502
                assert "gateway.ca_file" in agent.traffic.model_fault.remedy
            async with agent_of(granted, proxy=upstream.url, ca_file=authority.file) as agent:
                assert (await agent.call())[0] == 200


async def test_the_bundle_adds_the_authority_to_what_is_trusted_and_holds_no_key(
    authority, tmp_path
):
    pem = authority.file.read_bytes()
    untidy = tmp_path / "both.pem"
    untidy.write_bytes(b"\xef\xbb\xbf" + (pem + authority.key.read_bytes()).replace(b"\n", b"\r\n"))
    environ = {"SSL_CERT_FILE": str(authority.file)}
    async with door() as neither, door(ca_file=untidy, environ=environ) as both:
        assert (neither.gateway.ca_bundle, both.gateway.ca_bundle) == (None, pem + pem)
    async with door(ca_file=untidy) as alone:
        assert alone.gateway.ca_bundle.count(b"BEGIN CERTIFICATE") > 50


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"proxy": "socks5://me:hidden@proxy.test"}, "gateway.proxy"),
        ({"environ": {"SSL_CERT_FILE": "/no/such/file"}}, "SSL_CERT_FILE"),
        ({"environ": {"SSL_CERT_FILE": __file__}}, "no certificate"),
        ({"private_hosts": ["https://index.test/"]}, "private_hosts"),
    ],
)
async def test_a_bad_setting_is_named_at_the_start(options, named):
    with pytest.raises(FaultError, match=named) as caught:
        await door(**options).__aenter__()
    assert "hidden" not in str(caught.value)


async def test_the_gateway_answers_for_its_own_url_when_asked_as_a_proxy():
    async with door() as entrance:
        tunnelled = connect(entrance.url.removeprefix("http://"))
        tunnelled += b"GET /nothing HTTP/1.1\r\nhost: gateway\r\n\r\n"
        assert b"nothing at this path" in await entrance.ask(tunnelled)
        assert "nothing at this path" in (await entrance.get(f"{entrance.url}/nothing"))[1]
        assert entrance.visit.traffic.refused == {}
