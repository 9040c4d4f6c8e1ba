"""Where the tokens come from, and what a session is good for."""

import pytest

from machinist_cli.front import tokens_of
from machinist_cli.home import Home
from machinist_config.settings import Server, Settings
from machinist_events.faults import FaultError


def test_a_readers_file_is_made_or_done_without(tmp_path):
    home, file = Home(tmp_path, Settings()), tmp_path / "server/reader.token"
    first = tokens_of(home).by_role
    assert (file.read_text(), file.stat().st_mode & 0o777) == (first["reader"], 0o600)
    file.write_text("\n")
    assert tokens_of(home).by_role["reader"] not in ("", *first.values())
    file.write_text("chosen\n", encoding="utf-8-sig", newline="\r\n")
    assert tokens_of(home).by_role == first | {"reader": "chosen"}

    unwritable = Settings(server=Server(reader_token_file=file / "below-a-file"))
    assert tokens_of(Home(tmp_path, unwritable)).by_role == {"operator": first["operator"]}
    file.write_text(first["operator"])
    with pytest.raises(FaultError, match="same as the full one"):
        tokens_of(home)


async def test_a_session_holds_on_every_replica_until_its_token_is_replaced(planes):
    async with planes as plane:
        http = await plane.visitor()
        _, twin = await plane.replica()
        form_token = (await http.get("/")).text.partition('"form_token" value="')[2][:64]
        assert "Read-only" in (await http.get(twin)).text
        (plane.home.path / "server/reader.token").unlink()
        _, renewed = await plane.replica()
        assert (await http.get(renewed)).status_code == 401
        signed_out = await http.post(f"{twin}/logout", data={"form_token": form_token})
        assert (signed_out.status_code, (await http.get("/")).status_code) == (303, 401)
