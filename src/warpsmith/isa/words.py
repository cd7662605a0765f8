"""The parts of a 128-bit instruction word that every form shares."""

import struct
from collections.abc import Iterable, Iterator

WORD_BYTES = 16
WORD_BITS = 128
WORD_MASK = (1 << WORD_BITS) - 1

OPCODE_MASK = 0xFFF

GUARD_SHIFT = 12
GUARD_MASK = 0xF << GUARD_SHIFT
GUARD_NEGATED = 0x8 << GUARD_SHIFT
UNGUARDED = 0x7 << GUARD_SHIFT

CONTROL_SHIFT = 105
CONTROL_MASK = 0x1FFFF << CONTROL_SHIFT

REUSE_SHIFT = 122
REUSE_MASK = 0xF << REUSE_SHIFT


def words_in(code: bytes) -> list[int]:
    """The length is a multiple of `WORD_BYTES`."""
    return [int.from_bytes(word, "little") for (word,) in struct.iter_unpack(f"{WORD_BYTES}s", code)]


def code_of(words: Iterable[int]) -> bytes:
    return b"".join([word.to_bytes(WORD_BYTES, "little") for word in words])


def bits_of(mask: int) -> Iterator[int]:
    """Each set bit of a mask, as a mask, from the lowest."""
    while mask:
        lowest = mask & -mask
        yield lowest
        mask ^= lowest


def spans_of(mask: int) -> Iterator[tuple[int, int]]:
    """Each run of set bits, as its first position and its length."""
    while mask:
        lowest = mask & -mask
        run = mask & ~(mask + lowest)
        yield lowest.bit_length() - 1, run.bit_count()
        mask ^= run
