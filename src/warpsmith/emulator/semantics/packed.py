"""Arithmetic on the integers that are packed in a word: one of 32 bits, two of 16 or four of 8."""

from functools import reduce

import numpy as np

from warpsmith.emulator.integers import ELEMENTS, Element, bits_of, element_of, signed, write_sum
from warpsmith.emulator.lanes import Array
from warpsmith.emulator.operation import Operation, executes
from warpsmith.emulator.semantics.compare import extreme
from warpsmith.emulator.threads import Threads
from warpsmith.isa.operands import Operand

TYPES = "U32 S32 U16x2 S16x2 U8x4 S8x4"
FIRST_BITS = {"H1": 16, "24": 0, "28": 0}
"""The bit at which I2IP starts to read its last operand. A number is how many bits it reads."""


def _elements(threads: Threads, operand: Operand, element: Element) -> list[Array]:
    parts = element.split(threads.u32(operand))
    return [-part for part in parts] if "-" in operand.prefix else parts


def _unsigned_relu(operation: Operation) -> str | None:
    """The GPU takes it for an illegal instruction."""
    return "RELU on an unsigned type" if operation.has("RELU", "SATRELU") and not element_of(operation).signed else None


def _sums(threads: Threads, operation: Operation, element: Element) -> list[Array]:
    lefts, rights = (_elements(threads, source, element) for source in operation.sources[:2])
    return [left + right for left, right in zip(lefts, rights, strict=True)]


@executes("VIADD", "UVIADD", modifiers=f"{TYPES} 32 16x2 ISAT")
def add_elements(threads: Threads, operation: Operation) -> None:
    if not operation.modifiers:
        left, right = operation.sources
        threads.write(operation.results[0], bits_of(threads, left) + bits_of(threads, right))
        return
    element = element_of(operation, "U32")
    sums = _sums(threads, operation, element)
    threads.write(operation.results[0], element.join([*map(element.saturate, sums)] if operation.has("ISAT") else sums))


@executes("VIMNMX", "UVIMNMX", "VIMNMX3", "VIADDMNMX", modifiers=f"{TYPES} RELU", refuse=_unsigned_relu)
def extreme_elements(threads: Threads, operation: Operation) -> None:
    """VIADDMNMX first adds two of its operands, and the sum wraps. `.RELU` raises a negative result to zero.

    A predicate among the results says that an element equals the first operand's, starting with the lowest.
    """
    element, (*sources, condition) = element_of(operation), operation.sources
    least = threads.predicate(condition)
    if operation.opcode == "VIADDMNMX":
        rows = [[*map(element.wrap, _sums(threads, operation, element))], _elements(threads, sources[2], element)]
    else:
        rows = [_elements(threads, source, element) for source in sources]
    chosen = [reduce(lambda left, right: extreme(left, right, least), column) for column in zip(*rows, strict=True)]
    if operation.has("RELU"):
        chosen = [np.maximum(part, 0) for part in chosen]
    for index, predicate in enumerate(operation.results[1:]):
        if not predicate.atoms[0].zero:
            threads.write(predicate, rows[0][index % len(chosen)] == chosen[index % len(chosen)])
    threads.write(operation.results[0], element.join(chosen))


@executes("IDP", modifiers="4A 2A LO HI U8 S8 U16 S16")
def dot_product(threads: Threads, operation: Operation) -> None:
    """`.2A` pairs two halves with the lower or the upper two bytes."""
    left, right, addend = operation.sources
    left_type, right_type = (ELEMENTS[modifier] for modifier in operation.modifiers[-2:])
    lefts, rights = _elements(threads, left, left_type), _elements(threads, right, right_type)
    rights = rights[len(lefts) :] if operation.has("HI") else rights[: len(lefts)]
    total = reduce(np.add, map(np.multiply, lefts, rights))
    threads.write(operation.results[0], total.astype(np.uint32) + bits_of(threads, addend))


@executes("VABSDIFF", "VABSDIFF4", modifiers="U32 U8 ACC")
def absolute_difference(threads: Threads, operation: Operation) -> None:
    """VABSDIFF adds its last operand to the difference, and `VABSDIFF4.ACC` adds it to all four."""
    single = operation.opcode == "VABSDIFF"
    element = element_of(operation, "S32" if single else "S8")
    lefts, rights = (_elements(threads, source, element) for source in operation.sources[:2])
    distances = [np.abs(left - right) for left, right in zip(lefts, rights, strict=True)]
    if single or operation.has("ACC"):
        total = reduce(np.add, distances).astype(np.uint32)
        write_sum(threads, operation, [(total, ""), (threads.u32(operation.sources[2]), "")])
    else:
        write_sum(threads, operation, [(element.join(distances), "")])


@executes("I2I", "UI2I", modifiers="U8 S8 U16 S16 S32 SAT")
def narrow(threads: Threads, operation: Operation) -> None:
    (value,) = _elements(threads, operation.sources[0], ELEMENTS["S32"])
    threads.write(operation.results[0], element_of(operation).saturate(value).astype(np.uint32))


@executes(
    "I2IP",
    "UI2IP",
    modifiers="U2 S2 U4 S4 U8 S8 U16 S16 S32 SAT SATRELU RELU",
    suffixes="H1 24 28",
    refuse=_unsigned_relu,
)
def narrow_and_pack(threads: Threads, operation: Operation) -> None:
    """The second operand goes lowest, then the first, then as much of the third as fits."""
    element, (upper, lower, rest) = element_of(operation), operation.sources
    parts = [signed(threads.u32(source)) for source in (lower, upper)]
    if operation.has("SAT", "SATRELU"):
        parts = [element.saturate(part) for part in parts]
    if operation.has("SATRELU", "RELU"):
        parts = [np.maximum(part, 0) for part in parts]
    kept = threads.u32(rest) >> np.uint32(FIRST_BITS[rest.suffixes[0]] if rest.suffixes else 0)
    threads.write(operation.results[0], element.join(parts) | kept << np.uint32(2 * element.bits))
