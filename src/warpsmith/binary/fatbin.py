"""Fatbins, wherever they lie in a file: alone, or in an object, an archive, an executable or a shared library.

A fatbin is a header and a run of entries, each with a header of its own. They are found by their signature, so the
host's format does not matter, and only one entry at a time is in memory.
"""

import os
import struct
from collections.abc import Iterator
from typing import BinaryIO, Literal, NamedTuple

from warpsmith.binary.cubin import MAX_CUBIN_BYTES
from warpsmith.binary.elf import DamageError
from warpsmith.files import MIB

SIGNATURE = struct.pack("<IHH", 0xBA55ED50, 1, 16)
"""The magic number, the version and the header's size."""
HEADER = struct.Struct("<8sQ")
ENTRY = struct.Struct("<HHIQI8xI8xQ8xQ")
ENTRY_VERSION = 0x101
LZ4, ZSTANDARD = 0x2000, 0x8000
VARIANTS = {0x100000: "a", 0x200000: "f"}
SEARCH_BYTES = 1 << 16

EntryKind = Literal["cubin", "ptx", "other"]
KINDS: dict[int, EntryKind] = {1: "ptx", 2: "cubin"}


class Entry(NamedTuple):
    kind: EntryKind
    """`other` is an intermediate form, such as that for link-time optimisation."""
    number: int
    """From 1, among the file's entries of its kind, as cuobjdump counts them."""
    architecture: int
    flags: int
    offset: int
    stored_size: int
    size: int

    @classmethod
    def of_cubin(cls, architecture: int, variant: str, size: int) -> "Entry":
        """Stands for a cubin that is a file by itself."""
        flags = sum(flag for flag, suffix in VARIANTS.items() if suffix == variant)
        return cls("cubin", 1, architecture, flags, 0, size, size)

    @property
    def variant(self) -> str:
        return next((suffix for flag, suffix in VARIANTS.items() if self.flags & flag), "")

    @property
    def target(self) -> str:
        return f"sm_{self.architecture}{self.variant}"


def find_entries(file: BinaryIO) -> list[Entry]:
    """Call it inside `reading`."""
    entries = []
    counts = dict.fromkeys(("cubin", "ptx", "other"), 0)
    for at, end in _fatbins(file):
        while at < end:
            code, version, header, padded, packed, number, flags, size = ENTRY.unpack(_read(file, at, ENTRY.size))
            if version != ENTRY_VERSION or header < ENTRY.size or at + header + padded > end or packed > padded:
                raise DamageError(f"the fatbin entry at {at:#x} has a wrong header")
            kind = KINDS.get(code, "other")
            counts[kind] += 1
            sizes = (packed, size) if flags & (LZ4 | ZSTANDARD) else (padded, padded)
            entries.append(Entry(kind, counts[kind], number, flags, at + header, *sizes))
            at += header + padded
    return entries


def read_entry(file: BinaryIO, entry: Entry) -> bytes:
    """The entry's content, decompressed. Call it inside `reading`."""
    if max(entry.size, entry.stored_size) > MAX_CUBIN_BYTES:
        raise DamageError(f"it claims to be larger than the limit of {MAX_CUBIN_BYTES // MIB} MiB")
    stored = _read(file, entry.offset, entry.stored_size)
    if not entry.flags & (LZ4 | ZSTANDARD):
        return stored
    import cramjam

    content = bytearray(entry.size)
    try:
        if entry.flags & ZSTANDARD:
            size = cramjam.zstd.decompress_into(stored, content)
        else:
            size = cramjam.lz4.decompress_block_into(stored, content, output_len=entry.size)
    except (cramjam.DecompressionError, OSError) as error:
        raise DamageError("it cannot be decompressed") from error
    if size != entry.size:
        raise DamageError("it decompresses to the wrong size")
    return bytes(content)


def _read(file: BinaryIO, at: int, size: int) -> bytes:
    file.seek(at)
    return file.read(size)


def _fatbins(file: BinaryIO) -> Iterator[tuple[int, int]]:
    """Where each one's entries start and end."""
    at, length = 0, file.seek(0, os.SEEK_END)
    while at + HEADER.size + ENTRY.size <= length:
        window = _read(file, at, SEARCH_BYTES + len(SIGNATURE) - 1)
        found = window.find(SIGNATURE)
        if found < 0:
            at += SEARCH_BYTES
            continue
        at += found + HEADER.size
        head = _read(file, at - HEADER.size, HEADER.size + ENTRY.size)
        # A program that handles fatbins holds the signature as a constant, with no entry after it.
        if len(head) == HEADER.size + ENTRY.size and ENTRY.unpack_from(head, HEADER.size)[1] == ENTRY_VERSION:
            end = at + HEADER.unpack_from(head)[1]
            if end > length:
                raise DamageError("it ends inside a fatbin, so it may be truncated")
            yield at, end
            at = end
