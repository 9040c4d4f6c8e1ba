"""Takes a program from the helper's own image, if that has the very same at the same path."""

import subprocess
import sys
from pathlib import Path

from machinist_sandbox.inside.install import digest


def main() -> None:
    path, expected, folder = Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3])
    if not path.exists() or digest(path) != expected:
        sys.exit("the image has no such program")
    subprocess.run(["cp", "-a", path.resolve(), folder / path.name], check=True)
