"""Any function of three inputs, bit by bit, from its truth table."""

import numpy as np

from warpsmith.emulator.integers import signed
from warpsmith.emulator.lanes import Array, Masks, pack
from warpsmith.emulator.operation import Operation, executes
from warpsmith.emulator.threads import Threads
from warpsmith.isa.operands import Operand


def look_up(table: int, first: Array, *rest: Array) -> Array:
    """The first input selects the upper half of the table. The usual tables take one or two array operations."""
    rows = 1 << len(rest)
    ones = (1 << rows) - 1
    clear, set_ = table & ones, table >> rows
    value: Array
    if (clear, set_) == (0, ones):
        value = first
    elif (clear, set_) == (ones, 0):
        value = ~first
    elif not rest:
        value = np.full((1,) * first.ndim, -clear).astype(np.uint32)
    elif clear == set_:
        value = look_up(clear, *rest)
    elif clear == 0:
        value = first & look_up(set_, *rest)
    elif set_ == ones:
        value = first | look_up(clear, *rest)
    elif clear ^ set_ == ones:
        value = first ^ look_up(clear, *rest)
    else:
        value = look_up(clear, *rest) ^ first & look_up(clear ^ set_, *rest)
    return value


@executes("LOP3", "ULOP3", modifiers="LUT PAND")
def combine_bits(threads: Threads, operation: Operation) -> None:
    """A predicate among the results says that the value is not zero, or (with `.PAND`, and) that the last holds."""
    (*nonzero, result), (*inputs, table, other) = operation.results, operation.sources
    value = look_up(table.value, *map(threads.u32, inputs))
    threads.write(result, value)
    for predicate in nonzero:
        connect = np.logical_and if operation.has("PAND") else np.logical_or
        threads.write(predicate, connect(value != 0, threads.predicate(other)))


def _truth(threads: Threads, operand: Operand) -> Masks:
    return threads.predicate_masks(operand) if operand.is_predicate else pack(signed(threads.u32(operand)) < 0)


@executes("PLOP3", "UPLOP3", modifiers="LUT", suffixes="SIGN")
def combine_predicates(threads: Threads, operation: Operation) -> None:
    """Each result has its own table. A register stands for its sign bit."""
    inputs = [_truth(threads, source) for source in operation.sources[:3]]
    for result, table in zip(operation.results, operation.sources[3:], strict=True):
        if not result.atoms[0].zero:
            threads.write_predicate_masks(result.layout, result.value, look_up(table.value, *inputs).copy())
