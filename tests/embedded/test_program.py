import pytest

from machinist_cli.embedded.program import find_program
from machinist_events.faults import FaultError


def test_the_first_program_that_is_new_enough_is_chosen(install):
    install("old", "", version="2.9.10")
    wanted = install("new", "", version="2.10.27")
    install("newer", "", version="2.15.1")
    assert find_program() == wanted


def test_the_program_beside_the_interpreter_comes_before_path(install, tmp_path, monkeypatch):
    beside = install(".", "")
    monkeypatch.setenv("PATH", str(install("elsewhere", "").parent))
    assert find_program() == beside


def test_a_refusal_names_what_was_found_and_the_extra(install):
    old = install("old", "", version="2.9.10")
    broken = install("broken", "")
    broken.write_bytes(b"\0")
    with pytest.raises(FaultError) as refusal:
        find_program()
    assert f"({old} is version 2.9.10; {broken} tells no version)" in refusal.value.fault.cause
    assert "[nats]" in refusal.value.fault.remedy
