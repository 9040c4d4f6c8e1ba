from pathlib import Path

import pytest

from machinist_events.faults import FaultError
from machinist_events.policy import Service
from machinist_sandbox.backend import GATEWAY_PORT
from tests.sandbox.fixtures import IMAGE, require
from tests.sandbox.harness import (
    Sleeper,
    checkout,
    environment,
    every_kind,
    kinds,
    one_kind,
    output,
    run,
)
from tests.sandbox.images import image, libraries

POSTGRES = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)
START = f"{POSTGRES}/initdb -NU test --no-locale && exec {POSTGRES}/postgres -k /tmp"
QUERY = f"{POSTGRES}/psql -h localhost -U test postgres -Atqc 'create table t (); select 6 * 7'"
SLOW_POSTGRES = r"""
import pathlib, socket, sys
server = socket.create_server(("127.0.0.1", int(sys.argv[1])))
for count, reply in enumerate([b"E\0\0\0\x14SFATAL\0C57P03\0\0"] * 3 + [b"R"]):
    with server.accept()[0] as client:
        client.recv(100)
        pathlib.Path("turned-away").write_text(str(count))
        client.send(reply)
"""


@pytest.fixture(scope="module")
def postgres():
    return POSTGRES or pytest.skip("needs PostgreSQL")


@pytest.fixture(scope="module")
def postgres_image(postgres):
    """Like the official one, it starts as root, gives its data folder away and steps down."""
    require("docker")
    programs = [postgres / name for name in ("initdb", "postgres", "psql")]
    modules = [postgres.parent / "lib" / name for name in ("plpgsql.so", "dict_snowball.so")]
    data = [f"/usr/share/postgresql/{postgres.parent.name}", "/usr/share/zoneinfo/UTC"]
    files = {str(path): path for path in (*programs, *modules, *data)}
    files |= {f"/usr/lib/{Path(path).name}": path for path in libraries(*programs)}
    entry = f"chown daemon /data && exec setpriv --reuid=1 --regid=1 --clear-groups sh -c '{START}'"
    changes = ["ENV PGDATA=/data", "VOLUME /data", f'ENTRYPOINT ["sh", "-c", "{entry}"]', "CMD []"]
    with image(files, changes, on_top=True) as name:
        yield name


def serving(service, *setup, **keys):
    return environment(*setup, services=frozendict(db=service), **keys)


async def test_postgres_started_by_a_command_serves_a_read_only_workspace(
    sandbox, sandbox_kind, repository, postgres, request
):
    name = request.getfixturevalue("postgres_image") if sandbox_kind == "docker" else IMAGE
    env = serving(Service(port=5432, command=START, env=frozendict(PGDATA="/tmp/data")), image=name)
    async with checkout(sandbox, repository.source(), env, read_only=True) as workspace:
        assert await output(workspace, QUERY) == "42\n"


@kinds("docker")
async def test_postgres_starts_from_an_image_that_begins_as_root(
    sandbox, repository, postgres_image
):
    env = serving(Service(port=5432, image=postgres_image), image=postgres_image)
    async with checkout(sandbox, repository.source(), env) as workspace:
        assert await output(workspace, QUERY) == "42\n"


@every_kind
async def test_a_service_from_setup_is_awaited_past_its_open_port_and_ends_with_the_command(
    sandbox, repository, unused_tcp_port
):
    sleeper = Sleeper()
    source = repository.source({"source.py": SLOW_POSTGRES})
    command = f"{sleeper.detached} python3 postgres.py {unused_tcp_port}"
    env = serving(Service(port=unused_tcp_port, command=command), "cp source.py postgres.py")
    async with checkout(sandbox, source, env) as workspace:
        assert await output(workspace, "cat turned-away") == "3"
    assert not sleeper.is_alive()


@one_kind
@pytest.mark.parametrize(
    ("ending", "timeout_s", "problem"), [("exit 1", 60, "ended"), ("sleep 300", 0.5, "too slow")]
)
async def test_a_service_that_never_listens_is_reported_with_its_output(
    make_sandbox, repository, ending, timeout_s, problem
):
    sandbox = await make_sandbox(service_timeout=timeout_s)
    env = serving(
        Service(port=5000, command=f"echo $WHY >&2; {ending}", env=frozendict(WHY="it's"))
    )
    async with checkout(sandbox, repository.source(), env, read_only=True) as workspace:
        with pytest.raises(FaultError, match=f"'db' .*{problem}.* port 5000: it's"):
            await run(workspace, "true")


async def test_an_image_that_cannot_serve_is_reported(sandbox, sandbox_kind, repository):
    env = serving(Service(port=5000, image=IMAGE, command="sh -c 'echo no password'"))
    problem = "sandbox cannot run" if sandbox_kind == "bubblewrap" else "5000: no password"
    with pytest.raises(FaultError, match=problem):
        async with checkout(sandbox, repository.source(), env, read_only=True) as workspace:
            await run(workspace, "true")


@one_kind
async def test_the_gateway_listens_before_a_service_starts(sandbox, repository):
    command = "cat /proc/net/tcp > /tmp/at-start; exec python3 -m http.server 8000"
    env = environment(services=frozendict(web=Service(port=8000, command=command)))
    async with checkout(sandbox, repository.source(), env) as workspace:
        assert f":{GATEWAY_PORT:04X} " in await output(workspace, "cat /tmp/at-start")
