"""The `machinist` command line. Nothing heavy is imported until a command runs."""

import argparse
import gc
from collections.abc import Sequence
from typing import NoReturn
lazy from importlib.metadata import version

from machinist_events.collector import collect_seldom
lazy from machinist_cli import dispatch, warming
lazy from machinist_cli.deferral import spare_unused

_ISSUE = "an issue's URL, owner/repo#12, or 12 inside a clone"
_SERVICES = ("intake", "orchestrator", "agent-runner", "gate", "publisher")
_SCREEN_TEXT = ("run", "start", "worker", "spec", "doctor", "demo")
_EXIT_CODES = """\
exit codes: 0 done or ready for review, 1 runtime fault, 2 bad usage, configuration or input,
3 needs a person, 4 blocked, 130 interrupted or cancelled"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"machinist: {message}. See `{self.prog} --help`.\n")


def main(argv: Sequence[str] | None = None) -> int:
    # Most objects are made by imports and last until exit: collecting them is a fifth of start-up.
    collect_seldom()
    try:
        arguments = _parser().parse_args(argv)
        if arguments.name == "version":
            print(f"machinist {version('machinist-foreman')}")
            return 0
        spare_unused()
        if arguments.name in _SCREEN_TEXT:
            warming.begin()
        return dispatch.execute(arguments)
    except KeyboardInterrupt:
        return 130
    finally:
        gc.freeze()


def _parser() -> _Parser:
    parser = _Parser(
        prog="machinist",
        description="Turn one GitHub issue into a reviewed, tested pull request.",
        epilog=_EXIT_CODES,
    )
    commands = parser.add_subparsers(dest="name", metavar="COMMAND", required=True)

    def command(name: str, purpose: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)

    run = command("run", "work on an issue until it rests; running it again resumes")
    run.add_argument("issue", metavar="ISSUE", nargs="?", help=_ISSUE)
    run.add_argument("--repo", metavar="PATH", help="a clone of its repository; never written to")
    run.add_argument("--test", metavar="CMD", action="append", help="a test command; repeatable")
    run.add_argument("--setup", metavar="CMD", action="append", help="a setup command; repeatable")
    run.add_argument("--image", metavar="I", help="the Docker image for agents and tests")

    submit = command("submit", "queue an issue on the running server, and print the job's id")
    submit.add_argument("issue", metavar="ISSUE", nargs="?", help=_ISSUE)
    submit.add_argument("--repo", metavar="NAME", help="a name under [github.repositories]")
    for each in (run, submit):
        each.add_argument("--model", metavar="M", help="the model of the default executor")
        each.add_argument("--command", choices=["foreman"], type=str.lower, help="the pipeline")
        each.add_argument("--prompt", metavar="TEXT", help='in place of ISSUE: "Complete URL"')

    spec = command("spec", "turn a request into a specified issue, by an interview")
    spec.add_argument("request", metavar="REQUEST", nargs="?", help="what you want, in your words")
    spec.add_argument("--repo", metavar="PATH", help="a clone of the repository; default: here")
    spec.add_argument("--yes", action="store_true", help="ask nothing, and file the draft")
    spec.add_argument("--draft", metavar="FILE", help="in place of REQUEST: go on with this draft")

    start = command("start", "run every service in this process")
    start.add_argument("--no-worker", action="store_true", help="leave agents and tests to workers")
    serve = command("serve", "run one service")
    serve.add_argument("service", metavar="SERVICE", choices=_SERVICES, help=", ".join(_SERVICES))
    for each in (start, serve):
        each.add_argument("--listen", metavar="HOST:PORT", help="default: 127.0.0.1:7331")
    worker = command("worker", "run an agent-runner and a gate for a control plane")
    worker.add_argument("action", choices=["start"])

    status = command("status", "show one issue's state, or a table of all")
    status.add_argument("issue", metavar="ISSUE", nargs="?", help=f"{_ISSUE}; or a job's id")
    status.add_argument("--json", action="store_true", help="print JSON")

    cancel = command("cancel", "stop the work on an issue, and leave it to a person")
    cancel.add_argument("issue", metavar="ISSUE", help=_ISSUE)

    export = command("export", "print an issue's event log as JSON Lines")
    export.add_argument("issue", metavar="ISSUE", help=_ISSUE)
    export.add_argument(
        "--blobs", metavar="DIR", help="also save prompts, transcripts and the like"
    )

    replay = command("replay", "show an issue's history, with the reason for each decision")
    replay.add_argument("source", metavar="ISSUE|FILE", help=f"{_ISSUE}; or an export, - for stdin")
    replay.add_argument("--verify", action="store_true", help="check chain, decisions and seals")
    replay.add_argument("--head", metavar="HASH", help="verify that the log ends in this hash")
    replay.add_argument(
        "--key",
        metavar="FILE",
        action="append",
        default=[],
        help="verify that these keys sealed it",
    )
    replay.add_argument("--at", metavar="N", type=int, help="stop after event N")
    replay.add_argument("--json", action="store_true", help="print the status object")

    command("rebuild", "make every projection again from the event logs")
    backup = command("backup", "save every event log and blob")
    backup.add_argument("file", metavar="FILE", help="a new .tar.zst file, or - for stdout")
    restore = command("restore", "add the logs and blobs of a backup")
    restore.add_argument("file", metavar="FILE", help="a backup, or - for stdin")

    init = command("init", "write a starting configuration, and create the labels")
    init.add_argument("--actions", action="store_true", help="also write a GitHub Actions workflow")
    init.add_argument("--skill", action="store_true", help="also teach your coding agent Machinist")
    doctor = command("doctor", "check the configuration against this machine and GitHub")
    for each in (init, doctor):
        each.add_argument("--repo", metavar="PATH", help="a clone of the repository; default: here")

    command("action", "handle the event of a GitHub Actions job; action.yml calls it")
    demo = command("demo", "run the whole pipeline on a sample issue, with no credentials")
    demo.add_argument("--console", action="store_true", help="serve the console until Ctrl-C")
    demo.add_argument("--listen", metavar="HOST:PORT", help="for --console; default: a free port")
    command("version", "print the version")
    return parser
