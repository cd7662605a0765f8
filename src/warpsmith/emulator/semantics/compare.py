"""Integer comparisons, minima and maxima."""

from collections.abc import Callable

import numpy as np

from warpsmith.emulator.integers import bits_of, is_false, register_result, signed
from warpsmith.emulator.lanes import Array, Flags, pack
from warpsmith.emulator.operation import Operation, executes
from warpsmith.emulator.threads import Threads

RELATIONS: dict[str, Callable[[Array, Array], Flags]] = {
    "F": lambda left, right: np.full((1, 1), False),
    "LT": np.less,
    "EQ": np.equal,
    "LE": np.less_equal,
    "GT": np.greater,
    "NE": np.not_equal,
    "GE": np.greater_equal,
    "T": lambda left, right: np.full((1, 1), True),
}
CONNECTIVES = {"AND": np.bitwise_and, "OR": np.bitwise_or, "XOR": np.bitwise_xor}
TYPES = "U32 U64 S64"


def _compared(threads: Threads, operation: Operation) -> list[Array]:
    modifiers = operation.modifiers
    values = [bits_of(threads, each, wide="U64" in modifiers or "S64" in modifiers) for each in operation.sources[:2]]
    return values if "U32" in modifiers or "U64" in modifiers else [signed(value) for value in values]


@executes("ISETP", "UISETP", modifiers=f"{' '.join(RELATIONS)} {' '.join(CONNECTIVES)} {TYPES} EX")
def compare(threads: Threads, operation: Operation) -> None:
    """The second result takes the opposite relation. `.EX` compares upper words: a last predicate decides a tie."""
    left, right = _compared(threads, operation)
    other, *lower_words = operation.sources[2:]
    holds = pack(RELATIONS[operation.modifiers[0]](left, right))
    if lower_words and not operation.has("F", "T"):
        tied = pack(left == right)
        holds = holds & ~tied | threads.predicate_masks(lower_words[0]) & tied
    connect = next(CONNECTIVES[modifier] for modifier in operation.modifiers if modifier in CONNECTIVES)
    for result, masks in zip(operation.results, (holds, ~holds), strict=True):
        if not result.atoms[0].zero:
            threads.write_predicate_masks(result.layout, result.value, connect(masks, threads.predicate_masks(other)))


def extreme(left: Array, right: Array, least: Flags) -> Array:
    """The minimum where a flag is set, else the maximum."""
    if least.size > 1:
        return np.where(least, np.minimum(left, right), np.maximum(left, right))
    chosen: Array = (np.minimum if least.item() else np.maximum)(left, right)
    return chosen


def _chained(operation: Operation) -> str | None:
    """sm_120 has three more predicates here. ptxas leaves them unused, so their meaning is unknown."""
    if any(result.is_predicate and not result.atoms[0].zero for result in operation.results):
        return "a predicate as its result"
    return None if all(map(is_false, operation.sources[3:])) else "a second condition"


@executes("IMNMX", "UIMNMX", modifiers=TYPES, refuse=_chained)
def minimum_or_maximum(threads: Threads, operation: Operation) -> None:
    left, right = _compared(threads, operation)
    threads.write(register_result(operation), extreme(left, right, threads.predicate(operation.sources[2])))
