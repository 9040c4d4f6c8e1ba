"""Copies a tree as `cp -a` does. That is bound by the processor, so parts go side by side."""

import os
import stat
import subprocess
from pathlib import Path

_WORKERS_MAX = 8
_PARTS_PER_WORKER = 16
_PART_ENTRIES_MIN = 8
_DEPTH_MAX = 4
_SAID_BYTES_MAX = 2000


def workers() -> int:
    return min(os.process_cpu_count() or 1, _WORKERS_MAX)


def copy_tree(source: Path, target: Path, *, as_links: bool = False) -> None:
    parts = workers() * _PARTS_PER_WORKER
    opened, entries = _split(source, parts * _PART_ENTRIES_MIN)
    target.mkdir(parents=True, exist_ok=True)
    for folder in opened:
        (target / folder).mkdir()
    if entries:
        size = max(len(entries) // parts, _PART_ENTRIES_MIN)
        command = ["xargs", "-0", f"-P{workers()}", f"-n{size}", "cp", "-a", "--parents"]
        command += ["--link" if as_links else "--reflink=auto", f"--target-directory={target}"]
        listed = b"\0".join(map(os.fsencode, entries))
        done = subprocess.run(command, input=listed, cwd=source, stderr=subprocess.PIPE)
        if done.returncode:
            raise OSError(os.fsdecode(done.stderr[-_SAID_BYTES_MAX:]))
    for folder in reversed(opened):
        status = (source / folder).stat()
        if status.st_uid != os.geteuid():
            os.chown(target / folder, status.st_uid, status.st_gid)
        os.utime(target / folder, ns=(status.st_atime_ns, status.st_mtime_ns))
        (target / folder).chmod(stat.S_IMODE(status.st_mode))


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
