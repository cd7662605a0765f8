"""FP64 arithmetic. Unlike the narrower formats, it passes on the payload of a NaN."""

import numpy as np

from warpsmith.emulator.floats import ROUNDINGS, mode_of, number
from warpsmith.emulator.fused import fma64
from warpsmith.emulator.lanes import Array
from warpsmith.emulator.operation import Operation, executes
from warpsmith.emulator.rounding import F64
from warpsmith.emulator.threads import Threads

INVALID = 0xFFF8_0000_0000_0000
"""The NaN made from operands that are numbers."""
QUIET = 1 << F64.fraction_bits - 1
_NAN_PRECEDENCE = {2: (0, 1), 3: (0, 2, 1)}
"""The sources, by their count, in rising order of whose NaN is passed on."""


def _write(threads: Threads, operation: Operation, result: Array) -> None:
    nan = np.isnan(result)
    if nan.any():
        result = np.where(nan, np.uint64(INVALID), result.view(np.uint64))
        for index in _NAN_PRECEDENCE[len(operation.sources)]:
            bits = threads.u64(operation.sources[index])
            result = np.where(np.isnan(bits.view(np.float64)), bits | QUIET, result)
    threads.write(operation.results[0], result)


@executes("DADD", modifiers=ROUNDINGS)
def add(threads: Threads, operation: Operation) -> None:
    a, b = (number(threads, operand, F64) for operand in operation.sources)
    _write(threads, operation, fma64(a, np.ones((1, 1)), b, mode_of(operation)) if operation.modifiers else a + b)


@executes("DMUL", modifiers=ROUNDINGS)
def multiply(threads: Threads, operation: Operation) -> None:
    a, b = (number(threads, operand, F64) for operand in operation.sources)
    result = a * b
    if operation.modifiers:
        result = fma64(a, b, np.copysign(0.0, result), mode_of(operation))
    _write(threads, operation, result)


@executes("DFMA", modifiers=ROUNDINGS)
def multiply_add(threads: Threads, operation: Operation) -> None:
    a, b, c = (number(threads, operand, F64) for operand in operation.sources)
    _write(threads, operation, fma64(a, b, c, mode_of(operation)))
