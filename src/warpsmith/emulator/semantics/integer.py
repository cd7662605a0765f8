"""Integer sums and products."""

import numpy as np

from warpsmith.emulator.integers import WORD_BITS, bits_of, is_zero, signed, two_negations, write_sum
from warpsmith.emulator.lanes import Array
from warpsmith.emulator.operation import Operation, executes
from warpsmith.emulator.threads import Threads, joined


@executes("IADD3", "UIADD3", "IADD", modifiers="X 64", refuse=two_negations)
def add(threads: Threads, operation: Operation) -> None:
    read = threads.u64 if "64" in operation.modifiers else threads.u32
    sources = operation.sources_of(predicates=False)
    needed = [source for source in sources if not is_zero(source)] or sources
    write_sum(threads, operation, [(read(source), source.prefix) for source in needed])


def _widened(value: Array, *, unsigned: bool) -> Array:
    return value.astype(np.uint64) if unsigned else signed(value).astype(np.int64).view(np.uint64)


def _narrow_uniform_carry(operation: Operation) -> str | None:
    """The GPU takes it for an illegal instruction."""
    narrow = operation.opcode == "UIMAD" and operation.has("X") and not operation.has("WIDE", "HI")
    return ".X and an immediate" if narrow and any(source.is_immediate for source in operation.sources) else None


@executes("IMAD", "UIMAD", modifiers="U32 WIDE HI X", refuse=_narrow_uniform_carry)
def multiply_add(threads: Threads, operation: Operation) -> None:
    """`.WIDE` and `.HI` both add a 64-bit operand to the whole product. `.HI` keeps the upper word of that."""
    left, right, addend = operation.sources[:3]
    modifiers = operation.modifiers
    first, second = bits_of(threads, left), bits_of(threads, right)
    wide = "WIDE" in modifiers or "HI" in modifiers
    if wide:
        first, second = _widened(first, unsigned="U32" in modifiers), _widened(second, unsigned="U32" in modifiers)
    terms = [(first * second, "")]
    if not is_zero(addend):
        terms.append((threads.u64(addend) if wide else threads.u32(addend), addend.prefix))
    write_sum(threads, operation, terms, high="HI" in modifiers)


@executes("LEA", "ULEA", modifiers="HI X SX32", refuse=two_negations)
def shift_add(threads: Threads, operation: Operation) -> None:
    """`LEA d, low, addend, high, shift`. A sign on `low` applies after the shift; `.SX32` extends it to make `high`."""
    low, addend, *high, shift = operation.sources_of(predicates=False)
    value, count = threads.u32(low), shift.value % WORD_BITS
    if "HI" in operation.modifiers:
        whole = joined(value, threads.u32(high[0])) if high else _widened(value, unsigned=False)
        shifted = (whole >> np.uint64(WORD_BITS - count)).astype(np.uint32)
    else:
        shifted = value << np.uint32(count)
    write_sum(threads, operation, [(shifted, low.prefix), (threads.u32(addend), addend.prefix)])


@executes("CLMAD", modifiers="LO HI")
def multiply_without_carries(threads: Threads, operation: Operation) -> None:
    """One half of the 128-bit product of two polynomials over GF(2), plus a third."""
    left, right, total = map(threads.u64, operation.sources)
    upper = operation.has("HI")
    for bit in range(2 * WORD_BITS):
        total = total ^ (left >> 2 * WORD_BITS - bit if upper else left << bit) * (right >> bit & 1)
    threads.write(operation.results[0], total)


@executes("IABS", "UIABS")
def absolute(threads: Threads, operation: Operation) -> None:
    threads.write(operation.results[0], np.abs(signed(threads.u32(operation.sources[0]))))
