import asyncio
import socket
from contextlib import asynccontextmanager

from hypothesis import given, settings
from hypothesis import strategies as st

from machinist_events.tasks import beside
from machinist_sandbox.inside.link import Link
from machinist_sandbox.output import Excerpt, Lines

CHUNKS = st.lists(st.text("ab\n", max_size=12).map(str.encode), max_size=8)


@settings(derandomize=True, deadline=None)
@given(CHUNKS)
def test_an_excerpt_is_the_whole_or_both_ends_however_it_arrives(chunks):
    excerpt, whole = Excerpt(16), b"".join(chunks)
    for chunk in chunks:
        excerpt.write(chunk)
    notice = b"\n[%d bytes cut: see sandbox.output_kb]\n" % (len(whole) - 16)
    assert bytes(excerpt) == (whole if len(whole) <= 16 else whole[:8] + notice + whole[-8:])


@settings(derandomize=True, deadline=None)
@given(CHUNKS)
def test_lines_within_the_limit_are_handed_on_however_they_arrive(chunks):
    seen = []
    lines = Lines(seen.append, 4)
    for chunk in chunks:
        lines.write(chunk)
    lines.close()
    assert seen == [line for line in b"".join(chunks).splitlines() if len(line) <= 4]


@asynccontextmanager
async def linked(serve):
    near, far = Link(serve, first_id=0), Link(serve, first_id=1)

    def to(link):
        async def send(data):
            link.feed(data[:5])
            link.feed(data[5:])

        return send

    async def connect():
        ours, theirs = socket.socketpair()
        near.carry(theirs)
        return await asyncio.open_connection(sock=ours)

    async with beside(near.pump(to(far))), beside(far.pump(to(near))):
        yield connect


async def test_a_connection_that_nobody_reads_holds_back_only_its_own_sender():
    sent_mb, was_cut = 0, asyncio.Event()

    async def serve(sock):
        nonlocal sent_mb
        loop = asyncio.get_running_loop()
        if (word := await loop.sock_recv(sock, 10)) != b"flood":
            return await loop.sock_sendall(sock, word)
        try:
            for sent_mb in range(200):  # noqa: B007
                await loop.sock_sendall(sock, bytes(1 << 20))
        except OSError:
            was_cut.set()

    async with linked(serve) as connect:
        _, flooded = await connect()
        flooded.write(b"flood")
        for _ in range(100):
            reader, writer = await connect()
            writer.write(b"ping")
            assert await reader.read() == b"ping"
            writer.close()
        assert sent_mb < 8
        flooded.close()
        await asyncio.wait_for(was_cut.wait(), 30)
