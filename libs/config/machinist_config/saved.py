"""Files as people save them: any line ends, and UTF-8 or the UTF-16 that PowerShell writes."""

import codecs
from pathlib import Path

from machinist_events.faults import FaultError


def read_within(file: Path, bytes_max: int) -> bytes:
    """A larger file is refused, and the rest of it is never read."""
    try:
        with file.open("rb") as opened:
            data = opened.read(bytes_max + 1)
    except OSError as error:
        raise FaultError(f"Cannot read {file}: {error.strerror}", "Check the path.") from error
    return within(data, bytes_max, str(file))


def within(data: bytes, bytes_max: int, file: str) -> bytes:
    if len(data) > bytes_max:
        raise FaultError(f"{file} is over the limit of {bytes_max:,} bytes", "Shorten it.")
    return data


def as_saved(data: bytes, errors: str) -> str:
    """Without its byte-order mark, and with LF for every line end."""
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = data.decode("utf-16" if is_wide else "utf-8-sig", errors)
    return text.replace("\r\n", "\n").replace("\r", "\n")


def text_of(data: bytes, file: str) -> str:
    try:
        text = as_saved(data, "strict")
    except UnicodeDecodeError:
        text = None
    if text is None or "\0" in text:  # as in UTF-16 with no mark
        raise FaultError(f"{file} is not UTF-8 text", "Save it as UTF-8.")
    return text
