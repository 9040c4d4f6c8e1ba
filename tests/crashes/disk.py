"""A small disk under one folder, which only the scene's own commands have mounted."""

import os
import shlex
import subprocess
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

_IS_ROOT = os.geteuid() == 0
_UNSHARE = ["unshare", "--mount", *([] if _IS_ROOT else ["--map-current-user", "--keep-caps"])]
_ENTER = "nsenter --mount" + ("" if _IS_ROOT else " --user --preserve-credentials")
_MOUNT = (
    'cp -a "$0" "$1" && mount -t tmpfs -o size=32m disk "$0" && cp -a "$1/." "$0" && echo && cat'
)


@dataclass(frozen=True)
class Disk:
    folder: Path  # as it is reached from outside

    def fill(self, but_bytes=0):
        with (self.folder / "ballast").open("ab", buffering=0) as ballast:
            with suppress(OSError):
                while ballast.write(bytes(1 << 16)):
                    pass
            ballast.truncate(ballast.tell() - but_bytes)

    def make_room(self):
        (self.folder / "ballast").unlink()


@contextmanager
def small_disk(scene, folder):
    folder.mkdir(exist_ok=True)
    command = [*_UNSHARE, "sh", "-c", _MOUNT, folder, scene.folder / "before"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline(), "no tmpfs could be mounted"
        program, scene.program = shlex.quote(str(scene.program)), scene.folder / "machinist"
        scene.program.write_text(f'#!/bin/sh\nexec {_ENTER} --target {holder.pid} {program} "$@"\n')
        scene.program.chmod(0o755)
        yield Disk(Path(f"/proc/{holder.pid}/root{folder}"))
