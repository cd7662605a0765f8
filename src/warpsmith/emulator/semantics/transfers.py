"""Loads and stores."""

import numpy as np

from warpsmith.emulator.access import WORD, Place, Use, load, store
from warpsmith.emulator.lanes import Array
from warpsmith.emulator.memory import locate_generic
from warpsmith.emulator.operation import Operation, executes
from warpsmith.emulator.threads import Threads
from warpsmith.isa.operands import Operand

SIZES = {"U8": 1, "S8": 1, "U16": 2, "S16": 2, "32": 4, "64": 8, "128": 16}
HINTS = "E U EF EL LU EU NA LTC64B LTC128B LTC256B CONSTANT STRONG WEAK MMIO PRIVATE CTA SM GPU SYS VC ORDERED"
"""They steer caches and ordering. The emulator's memory is sequentially consistent, so they change nothing."""
ADDRESS_SUFFIXES = "64 U32 X4 X8 X16"
_MODIFIERS = f"{' '.join(SIZES)} {HINTS}"


def size_of(operation: Operation) -> int:
    return SIZES[operation.choice(" ".join(SIZES), "32")]


def locate(threads: Threads, space: str, operand: Operand, size: int, use: Use) -> list[Place]:
    """`space` is the letter that ends the opcode: G, S or L; or none for a generic address."""
    batch = threads.batch
    if space == "S":
        return batch.shared.locate_own(threads, threads.offset(operand.atoms), size, use)
    if space == "L":
        return batch.local.locate(
            threads, threads.offset(operand.atoms[operand.layout.startswith("desc[") :]), size, use
        )
    return (batch.machine.memory.locate if space == "G" else locate_generic)(
        threads, threads.address(operand), size, use
    )


def extended(word: Array, operation: Operation) -> Array:
    if not operation.has("S8", "S16"):
        return word
    return word.astype(np.int8 if operation.has("S8") else np.int16).astype(np.int32)


def _extra_predicates(operation: Operation) -> str | None:
    return "a predicate as its result" if operation.results[0].is_predicate else None


@executes("LDG", "LDS", "LDL", "LD", modifiers=_MODIFIERS, suffixes=ADDRESS_SUFFIXES, refuse=_extra_predicates)
def load_from_memory(threads: Threads, operation: Operation) -> None:
    """Lanes for which a last predicate is false read nothing, and get zeros."""
    (result,), (address, *condition), size = operation.results, operation.sources, size_of(operation)
    space = operation.opcode[2:]
    if not condition:
        words = load(threads, locate(threads, space, address, size, Use.LOAD), size)
    else:
        lanes = threads.lanes & threads.predicate(condition[0])
        words = [np.zeros(threads.shape, np.uint32) for _ in range(-(size // -WORD))]
        if lanes.any():
            loaders = threads.only(lanes)
            for word, own in zip(
                words, load(loaders, locate(loaders, space, address, size, Use.LOAD), size), strict=True
            ):
                word[lanes] = loaders.full(own)[loaders.lanes]
    for step, word in enumerate(words):
        threads.write(result, extended(word, operation), step)


@executes("STG", "STS", "STL", "ST", modifiers=_MODIFIERS, suffixes=ADDRESS_SUFFIXES)
def store_to_memory(threads: Threads, operation: Operation) -> None:
    (address, value), size = operation.sources, size_of(operation)
    words = [threads.u32(value, step) for step in range(-(size // -WORD))]
    store(threads, locate(threads, operation.opcode[2:], address, size, Use.STORE), size, words)


@executes(
    "LDC",
    "ULDC",
    "LDCU",
    modifiers=" ".join(SIZES),
    refuse=lambda op: None if op.sources[0].is_constant else "an address",
)
def load_constant(threads: Threads, operation: Operation) -> None:
    (result,), (bank, *offset), size = operation.results, operation.sources[0].atoms, size_of(operation)
    offsets = threads.offset(tuple(offset))
    for step in range(-(size // -WORD)):
        word = threads.batch.constants.load(threads, bank.value, offsets + np.uint32(WORD * step), min(size, WORD))
        threads.write(result, extended(word, operation), step)
