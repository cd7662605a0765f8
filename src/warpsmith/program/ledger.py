"""A folder's record of the edited cubins that were assembled into it.

An edited cubin carries no sign of the edit. This is how one is known again after it was renamed or copied.
"""

import zlib
from pathlib import Path

from warpsmith.files import MIB, read_text, write_atomically

LEDGER = ".warpsmith-edits"
HEADER = "warpsmith edits 1"
REMEMBERED = 1000


def _entry(image: bytes) -> str:
    return f"{len(image)} {zlib.crc32(image):08x}"


def _entries(folder: Path) -> list[str]:
    return read_text(folder / LEDGER, MIB).splitlines()[1:] if (folder / LEDGER).is_file() else []


def record_edit(folder: Path, image: bytes) -> None:
    entries = list(dict.fromkeys([_entry(image), *_entries(folder)]))[:REMEMBERED]
    write_atomically(folder / LEDGER, "\n".join([HEADER, *entries, ""]))


def is_recorded_edit(folder: Path, image: bytes) -> bool:
    return _entry(image) in _entries(folder)
