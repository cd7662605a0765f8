"""A file of predicates as one byte of a register."""

import numpy as np

from warpsmith.emulator.lanes import pack, unpack
from warpsmith.emulator.operation import Operation, executes
from warpsmith.emulator.threads import Threads, constant
from warpsmith.isa.registers import PREDICATES

FILES = {"PR": "P", "UPR": "UP"}
BYTES = "B1 B2 B3"
WHOLE_BYTE = constant(0xFF)


def _shift(marks: tuple[str, ...]) -> np.uint32:
    return np.uint32(8 * int(marks[0][1:]) if marks else 0)


@executes("P2R", "UP2UR", modifiers=BYTES)
def predicates_to_register(threads: Threads, operation: Operation) -> None:
    """`P2R d, PR, rest, mask`. The bits outside the mask come from `rest`."""
    file, rest, chosen = operation.sources
    shift, mask = _shift(operation.modifiers), threads.u32(chosen) & WHOLE_BYTE
    wanted = int(np.bitwise_or.reduce(mask, axis=None))
    byte = constant(0)
    for index, masks in enumerate(threads.batch.predicates[FILES[file.name]][:PREDICATES]):
        if wanted >> index & 1:
            byte = byte | unpack(masks[threads.rows]) * np.uint32(1 << index)
    threads.write(operation.results[0], threads.u32(rest) & ~(mask << shift) | (byte & mask) << shift)


@executes("R2P", "UR2UP", suffixes=BYTES)
def register_to_predicates(threads: Threads, operation: Operation) -> None:
    """`R2P PR, source, mask`. The predicates outside the mask keep their values."""
    name, source, *chosen = operation.operands
    file, byte = FILES[name.name], threads.u32(source) >> _shift(source.suffixes)
    mask = threads.u32(chosen[0]) if chosen else WHOLE_BYTE
    for index, old in enumerate(threads.batch.predicates[file][:PREDICATES]):
        changes = pack(mask & 1 << index != 0)
        if changes.any():
            new = pack(byte & 1 << index != 0)
            threads.write_predicate_masks(file, index, new & changes | old[threads.rows] & ~changes)
