"""Whether a file is a Linux program for a platform, judged by its header alone."""

import struct
from pathlib import Path

from machinist_sandbox.contract import Platform

_MAGIC = b"\x7fELF\x02\x01"  # 64 bits, little-endian
_MACHINES = {"x64": 62, "arm64": 183}
_LOADERS = {"glibc": (b"/lib64/ld-linux", b"/lib/ld-linux"), "musl": (b"/lib/ld-musl",), None: ()}
_HEADER = struct.Struct("<6s12xH12xQ14xHH")
_SEGMENT = struct.Struct("<I4xQ")
_LOADER_SEGMENT = 3


def runs_on(path: Path, platform: Platform) -> bool:
    with path.open("rb") as file:
        header = file.read(_HEADER.size).ljust(_HEADER.size)
        magic, machine, table, entry_size, entries = _HEADER.unpack(header)
        if (platform.system, magic, machine) != ("linux", _MAGIC, _MACHINES[platform.machine]):
            return False
        for index in range(entries):
            file.seek(table + index * entry_size)
            kind, offset = _SEGMENT.unpack(file.read(_SEGMENT.size).ljust(_SEGMENT.size))
            if kind == _LOADER_SEGMENT:
                file.seek(offset)
                return file.read(32).startswith(_LOADERS[platform.libc])
    return True  # statically linked
