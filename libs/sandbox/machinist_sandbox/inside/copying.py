"""Copies a tree as `cp -a` does. That is bound by the processor, so parts go side by side."""

import os
import stat
import subprocess
from pathlib import Path

_WORKERS_MAX = 8
_PARTS_PER_WORKER = 16
_PART_ENTRIES_MIN = 8
_DEPTH_MAX = 4


def workers() -> int:
    return min(os.process_cpu_count() or 1, _WORKERS_MAX)


class TreeCopy:
    """Made, then `command` is run in the source with `listing` as its input, then finished."""

    def __init__(self, source: Path, target: Path, as_links: bool = False) -> None:
        self._source, self._target = source, target
        parts = workers() * _PARTS_PER_WORKER
        self._opened, entries = _split(source, parts * _PART_ENTRIES_MIN)
        target.mkdir(parents=True, exist_ok=True)
        for folder in self._opened:
            (target / folder).mkdir()
        size = max(len(entries) // parts, _PART_ENTRIES_MIN)
        self.listing = b"\0".join(map(os.fsencode, entries))
        self.command = ["xargs", "-0r", f"-P{workers()}", f"-n{size}", "cp", "-a", "--parents"]
        self.command += ["--link" if as_links else "--reflink=auto", f"--target-directory={target}"]

    def finish(self) -> None:
        for folder in reversed(self._opened):
            status, made = (self._source / folder).stat(), self._target / folder
            if status.st_uid != os.geteuid():
                os.chown(made, status.st_uid, status.st_gid)
            os.utime(made, ns=(status.st_atime_ns, status.st_mtime_ns))
            made.chmod(stat.S_IMODE(status.st_mode))


def copy_tree(source: Path, target: Path) -> None:
    copy = TreeCopy(source, target)
    subprocess.run(copy.command, input=copy.listing, cwd=source, check=True)
    copy.finish()


def _split(root: Path, folders_min: int) -> tuple[list[str], list[str]]:
    """Open folders until there are enough to share out. Name those, and all that is left whole."""
    opened, files, folders = list[str](), list[str](), ["."]
    for _ in range(_DEPTH_MAX):
        if len(folders) >= folders_min:
            break
        opened += folders
        level, folders = folders, []
        for folder in level:
            for entry in os.scandir(root / folder):
                kind = folders if entry.is_dir(follow_symlinks=False) else files
                kind.append(f"{folder}/{entry.name}")
    return opened[1:], folders + files
