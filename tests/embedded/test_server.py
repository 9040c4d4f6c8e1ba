import asyncio
import os
import shutil
import signal
import sys
from contextlib import suppress
from dataclasses import replace
from functools import partial

import nats
import psutil
import pytest

from machinist_cli.embedded.keeper import listening_port
from machinist_cli.embedded.locks import Lock, wait_until
from machinist_cli.embedded.server import embedded_server
from machinist_events.faults import FaultError


def eventually(condition):
    assert wait_until(condition, timeout_s=30)


def processes(home):
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.cwd() == str(home / "nats"):
                found.append(process)
    return found


def servers(home):
    return [each for each in processes(home) if runs(each, "--config")]


def runs(process, argument):
    with suppress(psutil.Error):
        return argument in process.cmdline()


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def append(address, *, attempts=200):
    """Stores one message, and returns how many the stream holds."""

    async def ignore(error):
        pass

    async def store():
        connection = await nats.connect(
            address.url,
            user=address.user,
            password=address.password,
            allow_reconnect=attempts > 1,
            max_reconnect_attempts=attempts,
            reconnect_time_wait=0.05,
            error_cb=ignore,
        )
        async with connection:
            await connection.jetstream().add_stream(name="notes")
            return (await connection.jetstream().publish("notes", b"hello")).seq

    return asyncio.run(store())


@pytest.mark.parametrize("name", ["home", 'a "quoted" home\'s $HOME {é} 家\\#'])
def test_messages_outlive_the_server_and_move_with_the_home(tmp_path, name):
    home = tmp_path / name
    with embedded_server(home) as first:
        assert append(first) == 1
        [server] = servers(home)
    assert not server.is_running()
    with embedded_server(home.rename(tmp_path / "moved")) as second:
        assert append(second) == 2
    assert first.password != second.password


def test_only_this_home_holds_the_credential(home, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", "a-token")
    (home / "nats").mkdir(mode=0o755, parents=True)
    with embedded_server(home) as address:
        with pytest.raises(nats.errors.Error, match="Authorization Violation"):
            append(replace(address, password="wrong"), attempts=1)
        [server] = servers(home)
        assert [each.laddr.ip for each in server.net_connections() if not each.raddr] == [
            "127.0.0.1"
        ]
        shown = repr([address, *((p.cmdline(), p.environ()) for p in (server, server.parent()))])
    assert address.password not in shown
    assert "a-token" not in shown
    assert [each.name for each in home.iterdir()] == ["nats"]
    for path in [home / "nats", *(home / "nats").iterdir()]:
        assert path.is_dir() or path.stat().st_mode & 0o777 == 0o600
    assert (home / "nats").stat().st_mode & 0o777 == 0o700


def test_clients_that_arrive_and_leave_together_share_one_server(home, start_client):
    clients = [start_client(home) for _ in range(4)]
    assert len({client.address() for client in clients}) == 1
    [server] = servers(home)
    for client in clients:
        client.stdin.close()
    assert [client.wait() for client in clients] == [0] * 4
    assert not server.is_running()


def kill_descendants(client):
    for process in [*psutil.Process(client.pid).children(recursive=True), client]:
        process.kill()


@pytest.mark.parametrize(
    "end",
    [
        pytest.param(lambda client: None, id="leaves"),
        pytest.param(lambda client: os.killpg(client.pid, signal.SIGINT), id="ctrl-c"),
        pytest.param(lambda client: os.killpg(client.pid, signal.SIGKILL), id="group killed"),
        pytest.param(kill_descendants, id="tree killed"),
    ],
)
def test_the_end_of_the_first_client_does_not_disturb_the_second(home, start_client, end):
    first = start_client(home)
    first.address()
    [server] = servers(home)
    with embedded_server(home) as address:
        end(first)
        first.communicate(timeout=30)  # would time out if the keeper held one of its pipes
        assert append(address) == 1
        assert servers(home) == [server]
    assert not server.is_running()


def test_nothing_is_left_when_every_client_is_killed(home, start_client):
    client = start_client(home)
    client.address()
    assert len(processes(home)) == 2
    client.kill()
    eventually(lambda: not processes(home))


def test_a_client_that_arrives_during_shutdown_gets_a_fresh_server(home, start_client):
    leaving = start_client(home)
    first = leaving.address()
    [server] = servers(home)
    server.suspend()  # holds the shutdown open
    leaving.kill()
    with Lock(home / "nats" / "clients.lock") as clients, Lock(home / "nats" / "door.lock") as door:
        eventually(lambda: leaving.poll() and not clients.is_shared_by_others())
        eventually(lambda: not clients.is_free())
        arriving = start_client(home)
        eventually(lambda: not door.is_free())
    server.resume()
    second = arriving.address()
    assert not server.is_running()
    assert second.password != first.password
    assert append(second) == 1


def test_a_server_comes_back_at_the_same_address_however_often_it_is_killed(home):
    with embedded_server(home) as address:
        for count in range(1, 11):
            assert append(address) == count
            [server] = servers(home)
            server.kill()
            eventually(partial(has_ended, server))


def test_a_server_that_cannot_start_for_a_while_is_tried_until_it_can(home, caplog):
    with embedded_server(home) as address:
        append(address)
        configuration = home / "nats" / "server.conf"
        sound = configuration.read_text()
        configuration.write_text("no_such_setting: 1")
        [server] = servers(home)
        server.kill()
        eventually(lambda: "no_such_setting" in caplog.text)
        configuration.write_text(sound)
        eventually(lambda: listening_port(home / "nats" / "server.log"))
        assert append(address) == 2


@pytest.mark.parametrize(
    "end", [signal.SIGTERM, signal.SIGKILL] if sys.platform == "linux" else [signal.SIGTERM]
)
def test_the_server_ends_with_its_keeper_and_a_client_brings_it_back(home, end):
    with embedded_server(home) as address:
        [server] = servers(home)
        server.parent().send_signal(end)
        eventually(lambda: has_ended(server))
        assert append(address) == 1


def test_a_server_that_says_it_will_take_no_more_writes_is_replaced(home, install):
    listen = 'echo "Listening for client connections on 127.0.0.1:1"'
    refuse = 'echo "[1] [ERR] JetStream stream critical write error: no space left on device"'
    first = f"[ -e ../first ] && : > ../second || {{ : > ../first; {refuse}; }}"
    install("bin", f"{listen}; until [ -e ../go ]; do $sleep 0.01; done; {first}; exec $sleep 60")
    with embedded_server(home):
        (home / "go").touch()
        eventually((home / "second").exists)


def test_a_newcomer_that_finds_the_server_dead_starts_it_where_the_others_look(home, start_client):
    client = start_client(home)
    address = client.address()
    with Lock(home / "nats" / "server.lock") as lock:
        client.send_signal(signal.SIGSTOP)
        eventually(lambda: psutil.Process(client.pid).status() == psutil.STATUS_STOPPED)
        [server] = servers(home)
        server.kill()
        eventually(lock.is_free)
    with embedded_server(home) as again:
        assert again == address
        assert append(address) == 1


def test_the_server_of_a_deleted_home_stays_out_of_the_new_one(home, start_client):
    client = start_client(home)
    old = client.address()
    append(old)
    [server] = servers(home)
    shutil.rmtree(home)
    with embedded_server(home) as address:
        assert address.url != old.url
        assert append(address) == 1
    before = {path: path.stat().st_mtime_ns for path in home.rglob("*")}
    client.communicate(timeout=30)
    assert (client.returncode, server.is_running()) == (0, False)
    assert {path: path.stat().st_mtime_ns for path in home.rglob("*")} == before


def test_a_home_that_is_moved_while_in_use_keeps_its_server(home, tmp_path):
    with embedded_server(home) as address:
        moved = home.rename(tmp_path / "moved")
        assert append(address) == 1
        with embedded_server(moved) as same:
            assert same == address
    assert not home.exists()
    with embedded_server(moved) as later:
        assert append(later) == 2


def test_a_server_that_cannot_start_gives_its_own_error(home):
    (home / "nats").mkdir(parents=True)
    (home / "nats" / "jetstream").write_text("in the way")
    with pytest.raises(FaultError, match="not a directory"), embedded_server(home):
        pass
    assert not servers(home)


def test_a_home_that_is_a_file_is_refused_with_the_remedy(home):
    home.touch()
    with pytest.raises(FaultError, match="MACHINIST_HOME"), embedded_server(home):
        pass
