"""The trusted program that works on a checkout, while no command runs in it.

Like all of this package it runs in a sandbox, with nothing but the standard library.
"""

import json
import os
import subprocess
import sys
from collections.abc import Callable

from machinist_sandbox.inside import checkout
from machinist_sandbox.inside.collect import collect
from machinist_sandbox.inside.tree import Tree

CHORES: dict[str, Callable[..., None]] = {
    "advance": checkout.advance,
    "check_out": checkout.check_out,
    "collect": collect,
    "copy": checkout.copy,
    "copy_downloads": checkout.copy_downloads,
    "copy_home": checkout.copy_home,
    "receive": checkout.receive,
    "revert": checkout.revert,
    "scrub": checkout.scrub,
    "survey": checkout.survey,
    "survey_again": checkout.survey_again,
    "switch": checkout.switch,
}


def main() -> None:
    # Docker's client loses output that arrives before it has taken the connection over.
    if not os.read(0, 1):
        sys.exit("nobody is listening")
    os.umask(0o022)
    request = json.loads(sys.argv[1])
    # A second argument names the folders that lie elsewhere for us than for commands.
    tree = Tree(request["paths"] | json.loads(sys.argv[2] if sys.argv[2:] else "{}"))
    try:
        for name, *args in request["chores"]:
            CHORES[name](tree, *args)
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(str(error))
    sys.stdout.flush()
    os._exit(0)  # the interpreter's own farewell takes longer than most chores
