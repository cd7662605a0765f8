"""Moves and selections, also between the register files."""

import numpy as np

from warpsmith.emulator.integers import bits_of
from warpsmith.emulator.lanes import LANE_NUMBERS
from warpsmith.emulator.operation import Operation, executes
from warpsmith.emulator.threads import Threads

QUAD = 4


@executes("MOV", "UMOV", modifiers="64 SPILL")
def move(threads: Threads, operation: Operation) -> None:
    """A last operand has a bit for each lane of a quad, and the lanes without theirs keep what they had."""
    (result,), (source, *quad_mask), wide = operation.results, operation.sources, "64" in operation.modifiers
    value = bits_of(threads, source, wide=wide)
    if quad_mask:
        moves = threads.u32(quad_mask[0]) >> LANE_NUMBERS % QUAD & 1
        value = np.where(moves, value, bits_of(threads, result, wide=wide))
    threads.write(result, value)


@executes("SEL", "USEL", modifiers="64")
def select(threads: Threads, operation: Operation) -> None:
    *choices, condition = operation.sources
    first, second = (bits_of(threads, choice, wide="64" in operation.modifiers) for choice in choices)
    # Arithmetic, because np.where is several times slower on flags that follow no pattern.
    threads.write(operation.results[0], second ^ (first ^ second) * threads.predicate(condition))


@executes("R2UR", modifiers="FILL BROADCAST OR")
def move_to_uniform(threads: Threads, operation: Operation) -> None:
    """Takes the first enabled lane's value. A predicate marks the lanes with another; `.OR` keeps earlier marks."""
    *marks, result = operation.results
    value = threads.u32(operation.sources[0])
    first = threads.uniform(value)
    threads.write(result, first)
    for mark in marks:
        threads.write(mark, (value != first) | threads.predicate(mark) if operation.has("OR") else value != first)
