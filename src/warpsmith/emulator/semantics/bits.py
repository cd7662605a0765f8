"""Shifts, byte permutations, bit fields and bit counts. Like the GPU, NumPy shifts everything out for a large count."""

import numpy as np

from warpsmith.emulator.integers import WORD_BITS, bits_of, signed
from warpsmith.emulator.lanes import Array
from warpsmith.emulator.operation import Operation, executes
from warpsmith.emulator.threads import Threads, constant, joined
from warpsmith.isa.operands import Operand

ONES = constant(-1)
SELECTORS = {
    "F4E": (0x3210, 0x4321, 0x5432, 0x6543),
    "B4E": (0x5670, 0x6701, 0x7012, 0x0123),
    "RC8": (0x0000, 0x1111, 0x2222, 0x3333),
    "ECL": (0x3210, 0x3211, 0x3222, 0x3333),
    "ECR": (0x0000, 0x1110, 0x2210, 0x3210),
    "RC16": (0x1010, 0x3232, 0x1010, 0x3232),
}
"""What the two lowest bits of the selector stand for in each mode of PRMT (PTX ISA, `prmt`)."""
REVERSED_BYTES = np.packbits(np.unpackbits(np.arange(256, dtype=np.uint8)), bitorder="little")


def _count(threads: Threads, operation: Operation, operand: Operand, width: int = WORD_BITS) -> Array:
    """A number of bits. It wraps with `.W`, and otherwise stops at the width."""
    count = threads.u32(operand)
    limited: Array = count & np.uint32(width - 1) if "W" in operation.modifiers else np.minimum(count, np.uint32(width))
    return limited


@executes("SHF", "USHF", modifiers="L R W HI U32 S32 U64 S64")
def funnel_shift(threads: Threads, operation: Operation) -> None:
    """`SHF d, low, count, high` shifts the pair and keeps one word. The type's width only limits the count."""
    (low, amount, high), modifiers = operation.sources, operation.modifiers
    count = _count(threads, operation, amount, 2 * WORD_BITS if operation.has("U64", "S64") else WORD_BITS)
    left, upper, arithmetic = "L" in modifiers, "HI" in modifiers, operation.has("S32", "S64")
    if left and not upper:
        value = threads.u32(low) << count
    elif upper and not left:
        value = signed(threads.u32(high)) >> signed(count) if arithmetic else threads.u32(high) >> count
    elif left:
        value = (joined(threads.u32(low), threads.u32(high)) << count >> WORD_BITS).astype(np.uint32)
    else:
        pair = joined(threads.u32(low), threads.u32(high))
        value = ((signed(pair) if arithmetic else pair) >> count).astype(np.uint32)
    threads.write(operation.results[0], value)


@executes("PRMT", "UPRMT", modifiers=" ".join(SELECTORS))
def permute(threads: Threads, operation: Operation) -> None:
    """`PRMT d, low, selector, high`. Each nibble picks one of eight bytes; its top bit asks for that byte's sign."""
    low, selector, high = map(threads.u32, operation.sources)
    for mode in operation.modifiers:
        selector = np.array(SELECTORS[mode], np.uint32)[selector & 3]
    value = constant(0)
    for place in range(4):
        nibble = selector >> 4 * place
        word = (high if nibble.item() & 4 else low) if nibble.size == 1 else np.where(nibble & 4, high, low)
        byte = word >> (nibble & 3) * 8 & 0xFF
        if (nibble & 8).any():
            byte = np.where(nibble & 8, (byte >> 7) * 0xFF, byte)
        value = value | byte << 8 * place
    threads.write(operation.results[0], value)


@executes("POPC", "UPOPC")
def count_ones(threads: Threads, operation: Operation) -> None:
    threads.write(operation.results[0], np.bitwise_count(bits_of(threads, operation.sources[0])).astype(np.uint32))


@executes("FLO", "UFLO", modifiers="U32 SH")
def find_leading_one(threads: Threads, operation: Operation) -> None:
    """For a signed value, the highest bit that differs from the sign. `.SH` counts from the top. None gives -1."""
    value = bits_of(threads, operation.sources[0])
    if not operation.has("U32"):
        value = value ^ (signed(value) >> WORD_BITS - 1).view(np.uint32)
    position = np.frexp(value.astype(np.float64))[1].astype(np.int32) - 1
    if operation.has("SH"):
        position = np.where(value, WORD_BITS - 1 - position, position)
    result, *found = operation.results
    threads.write(result, position)
    for predicate in found:
        threads.write(predicate, value != 0)


@executes("BREV", "UBREV")
def reverse_bits(threads: Threads, operation: Operation) -> None:
    swapped = np.ascontiguousarray(threads.u32(operation.sources[0]).byteswap())
    threads.write(operation.results[0], REVERSED_BYTES[swapped.view(np.uint8)].view(np.uint32))


@executes("BMSK", "UBMSK", modifiers="W")
def bit_mask(threads: Threads, operation: Operation) -> None:
    position, width = (_count(threads, operation, source) for source in operation.sources)
    threads.write(operation.results[0], ~(ONES << width) << position)


@executes("SGXT", "USGXT", modifiers="U32 W")
def extend(threads: Threads, operation: Operation) -> None:
    """Extends the lowest bits. A width of zero gives zero."""
    source, amount = operation.sources
    spare = WORD_BITS - _count(threads, operation, amount)
    raised = threads.u32(source) << spare
    threads.write(operation.results[0], raised >> spare if operation.has("U32") else signed(raised) >> signed(spare))
