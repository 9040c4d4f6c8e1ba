import hashlib

import pytest

from machinist_events.faults import FaultError
from tests.sandbox.harness import Sleeper, call, checkout, every_kind, one_kind, output, run


@pytest.fixture
async def workspace(make_sandbox, gateway, repository):
    sandbox = await make_sandbox(
        gateway=gateway, grace=0.1, output_kb=4, memory_mb=128, processes=32
    )
    async with checkout(sandbox, repository.source()) as workspace:
        yield workspace


@every_kind
async def test_large_input_arrives_whole_whatever_the_command_does_first(workspace):
    text = b"\"quotes\" 'and' 100% \\n $(x)\r\n" * 20_000 + bytes(range(256)) * 2000
    script = f"head -c 1048576 /dev/zero >/dev/stderr; sha256sum; sha256sum <{workspace.exchange}/f"
    digests = await output(workspace, script, stdin=text, files={"f": text})
    assert digests.split()[::2] == [hashlib.sha256(text).hexdigest()] * 2

    ignored = await run(workspace, "echo out; echo err >&2; exit 3", stdin=text, merge_stderr=True)
    assert (ignored.exit_code, ignored.ended_by, ignored.stdout) == (3, "exit", b"out\nerr\n")


@every_kind
async def test_an_answer_is_kept_when_the_command_or_its_child_stays(workspace):
    answer = f"echo '{{}}' > {workspace.exchange}/answer"
    sleeper = Sleeper()
    stays = await run(workspace, f"{sleeper.detached} {answer}; sleep 300", answer_file="answer")
    assert (stays.exit_code, stays.ended_by, stays.answer) == (None, "grace", b"{}\n")
    assert not sleeper.is_alive()

    leaves = await run(workspace, f"{sleeper.detached} sleep 0.1; echo done", answer_file="answer")
    assert (leaves.ended_by, leaves.stdout, leaves.answer) == ("exit", b"done\n", None)
    assert not sleeper.is_alive()

    says = await run(workspace, "echo busy; echo done; sleep 300", on_line=b"done".__eq__)
    assert (says.ended_by, says.stdout) == ("grace", b"busy\ndone\n")


async def test_time_and_tokens_run_out(workspace):
    half_an_answer = f"echo '{{' > {workspace.exchange}/answer; yes"
    late = await run(workspace, half_an_answer, timeout_s=0.7, answer_file="answer")
    assert (late.exit_code, late.ended_by) == (None, "timeout")
    assert len(late.stdout) < 4200
    spent = await run(workspace, f"{call('exhaust')}; sleep 300")
    assert (spent.exit_code, spent.ended_by) == (None, "budget")


@one_kind
async def test_every_line_is_seen_although_the_middle_of_the_output_is_cut(workspace):
    lines = []
    kept = await output(workspace, "seq 20000; printf end", on_line=lines.append)
    assert lines == [*(b"%d" % number for number in range(1, 20001)), b"end"]
    assert kept.startswith("1\n2\n")
    assert kept.endswith("20000\nend")
    assert "[104801 bytes cut" in kept


async def test_memory_and_processes_are_limited(workspace, sandbox_kind):
    greedy = await run(workspace, 'exec python3 -c \'bytearray(300 << 20).replace(b"\\0", b"x")\'')
    if sandbox_kind == "docker":
        assert (greedy.exit_code, greedy.ended_by) == (None, "memory")
    else:
        assert b"MemoryError" in greedy.stderr
    crowd = await run(workspace, "for n in $(seq 64); do sleep 5 & done")
    assert b"fork" in crowd.stderr


async def test_an_answer_that_is_no_plain_short_file_is_refused(workspace):
    answer = f"{workspace.exchange}/answer"
    for script, problem in [
        (f"ln -s /etc/passwd {answer}", "not a regular file"),
        (f"mkfifo {answer}", "not a regular file"),
        (f"truncate -s 100G {answer}", "larger than 4 MB"),
    ]:
        with pytest.raises(FaultError, match=problem):
            await run(workspace, script, answer_file="answer")


async def test_a_trap_in_the_exchange_folder_does_not_catch_the_next_files(workspace):
    folder = workspace.exchange
    await output(workspace, f"cd {folder}; ln -s ~/trap f; mkdir -p d/e; chmod 0 d .")
    assert await output(workspace, f"cat {folder}/f; ls {folder} ~", files={"f": b"text\n"}) == (
        f"text\n/home/sandbox:\n\n{folder}:\nf\n"
    )
