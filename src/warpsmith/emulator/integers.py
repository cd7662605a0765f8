"""Integer operands: their signs, their carries, and the elements that are packed in them."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from warpsmith.emulator.lanes import Array
from warpsmith.emulator.operation import Operation
from warpsmith.emulator.threads import Threads
from warpsmith.isa.operands import Operand

WORD_BITS = 32
FIRST_CARRY = 0b111 << 81
"""Its field in the instruction. nvdisasm omits it if it is PT, so that a lone second carry looks like a first."""


def bits_of(threads: Threads, operand: Operand, *, wide: bool = False) -> Array:
    """As uint32 or uint64, with its `-` or `~` applied."""
    value = threads.u64(operand) if wide else threads.u32(operand)
    if not operand.prefix:
        return value
    return -value if "-" in operand.prefix else ~value


def signed(value: Array) -> Array:
    return value.view(np.int64 if value.itemsize == 8 else np.int32)


def is_zero(operand: Operand) -> bool:
    """A plain RZ or URZ."""
    return operand.atoms[0].zero and not operand.prefix


def is_false(operand: Operand) -> bool:
    """`!PT` or `!UPT`."""
    return operand.atoms[0].zero and "!" in operand.prefix


def register_result(operation: Operation) -> Operand:
    return next(result for result in operation.results if not result.is_predicate)


def two_negations(operation: Operation) -> str | None:
    """A refusal. The GPU takes it for an illegal instruction."""
    first, second, *_ = operation.sources
    return "both of its first operands negated" if first.prefix and second.prefix else None


def write_sum(threads: Threads, operation: Operation, terms: list[tuple[Array, str]], *, high: bool = False) -> None:
    """Adds terms of one width, each with its prefix, and the predicates that carry in. `high` keeps the upper word.

    The adder takes `-x` as `~x + 1`, so subtracting zero carries. Three terms can carry twice: the first predicate
    among the results says at least once, and the second says twice.
    """
    result, *carries_out = operation.results
    dtype = terms[0][0].dtype
    carries_in = [
        threads.predicate(source).astype(dtype)
        for source in operation.sources
        if source.is_predicate and not is_false(source)
    ]
    if all(carry.atoms[0].zero for carry in carries_out):
        values = [value if not prefix else -value if prefix == "-" else ~value for value, prefix in terms]
        total = reduce(np.add, values + carries_in)
    else:
        values = [~value if prefix else value for value, prefix in terms] + carries_in
        values += [np.ones((1, 1), dtype) for _, prefix in terms if prefix == "-"]
        total, *rest = sorted(values, key=np.size)
        count: Array = np.zeros((1, 1), np.uint8)
        for value in rest:
            total = total + value
            count = count + (total < value).view(np.uint8)
        skipped = len(carries_out) == 1 and operation.instruction.word & FIRST_CARRY == FIRST_CARRY
        for earlier, carry in enumerate(carries_out, skipped):
            threads.write(carry, count > earlier)
    threads.write(result, (total >> np.uint64(WORD_BITS)).astype(np.uint32) if high else total)


@dataclass(frozen=True, slots=True)
class Element:
    """A type of integer, as many of which as fit are packed in a word."""

    bits: int
    signed: bool

    @property
    def limits(self) -> tuple[int, int]:
        lowest = -(1 << self.bits - 1) if self.signed else 0
        return lowest, lowest + (1 << self.bits) - 1

    def split(self, word: Array) -> list[Array]:
        """From the lowest up, as int64 so that no sum or difference overflows."""
        spare = WORD_BITS - self.bits
        raised = (word << np.uint32(spare - low) for low in range(0, WORD_BITS, self.bits))
        return [((signed(top) if self.signed else top) >> spare).astype(np.int64) for top in raised]

    def join(self, parts: list[Array]) -> Array:
        """Each is cut to the element's width."""
        mask = np.uint32((1 << self.bits) - 1)
        placed = [(part.astype(np.uint32) & mask) << np.uint32(self.bits * index) for index, part in enumerate(parts)]
        return reduce(np.bitwise_or, placed)

    def wrap(self, value: Array) -> Array:
        lowest, _ = self.limits
        wrapped: Array = (value - lowest & (1 << self.bits) - 1) + lowest
        return wrapped

    def saturate(self, value: Array) -> Array:
        clipped: Array = np.clip(value, *self.limits)
        return clipped


ELEMENTS = {
    f"{sign}{bits}{count}": Element(bits, sign == "S")
    for sign in ("S", "U", "")
    for bits, count in ((32, ""), (16, ""), (8, ""), (4, ""), (2, ""), (16, "x2"), (8, "x4"))
}


def element_of(operation: Operation, default: str = "S32") -> Element:
    """The first type among its modifiers."""
    return ELEMENTS[next((modifier for modifier in operation.modifiers if modifier in ELEMENTS), default)]
