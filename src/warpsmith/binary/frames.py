"""Moves the code ranges in `.debug_frame`, and in the register map of a `-G` build. Both keep their size."""

from collections.abc import Mapping

from warpsmith.binary.dwarf import Cursor, put_integer
from warpsmith.binary.elf import DamageError
from warpsmith.binary.placement import Placement

ADDRESS_BYTES = 8
LOCATIONS = 1 << 32
"""ptxas steps backwards by letting the location wrap around."""

ADVANCE_LOC, OFFSET = 1, 2
"""Call frame instructions in the top two bits, with an operand in the other six."""
SHORT_OPERAND = 0x3F
ADVANCE_WIDTHS = {0x02: 1, 0x03: 2, 0x04: 4}
# fmt: off
OPERANDS = {
    0x00: "", 0x05: "nn", 0x06: "n", 0x07: "n", 0x08: "n", 0x09: "nn", 0x0A: "", 0x0B: "", 0x0C: "nn", 0x0D: "n",
    0x0E: "n", 0x0F: "b", 0x10: "nb", 0x11: "nn", 0x12: "nn", 0x13: "n", 0x14: "nn", 0x15: "nn", 0x16: "nb",
}
"""The other call frame instructions of DWARF 3: `n` is a LEB128 number, and `b` a block with its length."""
# fmt: on


def move_frames(data: bytearray, addresses: Mapping[int, tuple[int, int]], placements: Mapping[int, Placement]) -> None:
    """`addresses` is where each pointer led before the edit, and `placements` is by section number."""
    cursor, factor = Cursor(data), 1
    while cursor.at < len(data):
        end, width = cursor.record()
        if end == cursor.at:
            continue
        if cursor.integer(width) == (1 << 8 * width) - 1:
            # ptxas puts each common entry just before its users, whose pointers to it are not reliable.
            cursor.byte()
            cursor.string()
            factor = cursor.unsigned() or 1
        elif (address := addresses.get(cursor.at)) and address[0] in placements:
            _move_description(cursor, data, end, factor, address[1], placements[address[0]])
        cursor.at = end


def _move_description(cursor: Cursor, data: bytearray, end: int, factor: int, old: int, placement: Placement) -> None:
    cursor.take(ADDRESS_BYTES)
    new = placement.offset(old)
    new_end = placement.end(old, old + cursor.integer(ADDRESS_BYTES))
    put_integer(data, cursor.at - ADDRESS_BYTES, ADDRESS_BYTES, new_end - new)
    while cursor.at < end:
        code = cursor.byte()
        if code >> 6 == ADVANCE_LOC or code in ADVANCE_WIDTHS:
            width = ADVANCE_WIDTHS.get(code, 0)
            step = (cursor.integer(width) if width else code & SHORT_OPERAND) * factor
            old = (old + step) % LOCATIONS
            moved = placement.offset(old) if step >= LOCATIONS // 2 else max(new, placement.offset(old))
            delta, new = (moved - new) % LOCATIONS // factor, moved
            if delta >> (8 * width or 6):
                raise DamageError("a step in .debug_frame is too short to hold the new distance")
            put_integer(data, cursor.at - (width or 1), width or 1, delta if width else ADVANCE_LOC << 6 | delta)
        elif code >> 6 == OFFSET:
            cursor.unsigned()
        elif code >> 6 == 0:
            if code not in OPERANDS:
                raise DamageError(f".debug_frame has the unknown instruction {code:#x}")
            for operand in OPERANDS[code]:
                number = cursor.unsigned()
                cursor.take(number if operand == "b" else 0)


def move_register_ranges(data: bytearray, placements: Mapping[str, Placement]) -> None:
    """`.nv_debug_info_reg_sass` says, for each function by name, over what code a register holds a PTX register."""
    cursor = Cursor(data)
    while cursor.at < len(data):
        placement = placements.get(cursor.string())
        for _ in range(cursor.integer(4)):
            cursor.take(4)
            cursor.string()
            cursor.take(4)
            start, end = cursor.integer(4), cursor.integer(4)
            if placement:
                put_integer(data, cursor.at - 8, 4, placement.offset(start))
                put_integer(data, cursor.at - 4, 4, placement.offset(end))
