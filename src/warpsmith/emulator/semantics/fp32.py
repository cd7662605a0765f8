"""FP32 arithmetic: plain, on pairs of registers, and with 16-bit factors."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from warpsmith.emulator.floats import (
    ROUNDINGS,
    finished,
    flushes,
    half_format,
    number,
    product,
    signed,
    single,
    total,
)
from warpsmith.emulator.fused import fma32
from warpsmith.emulator.lanes import Array
from warpsmith.emulator.operation import Operation, executes
from warpsmith.emulator.rounding import F32
from warpsmith.emulator.threads import Threads
from warpsmith.isa.operands import Operand

SCALES = {"D8": 0.125, "D4": 0.25, "D2": 0.5, "M2": 2.0, "M4": 4.0, "M8": 8.0}
_SAFE_EXPONENTS = (-102, 127), (-125, 124), (-124, 126)
"""What FCHK lets through: of the dividend, of the divisor, and of their difference."""


class _Arithmetic(NamedTuple):
    nearest: Callable[..., Array]
    """Of float32s, with no modifier. This is the quick way."""
    exact: Callable[..., Array]
    """Takes the operation too."""


_ARITHMETIC = {
    "FADD": _Arithmetic(np.add, total),
    "FMUL": _Arithmetic(np.multiply, product),
    "FFMA": _Arithmetic(fma32, lambda a, b, c, operation: total(product(a, b, operation), c, operation)),
}


def _canonical(result: Array) -> Array:
    nan = np.isnan(result)
    return np.where(nan, np.uint32(F32.nan), result.view(np.uint32)) if nan.any() else result


def _compute(name: str, operation: Operation, values: list[Array]) -> Array:
    nearest, exact = _ARITHMETIC[name]
    if not operation.modifiers:
        return _canonical(nearest(*values))
    if flushes(operation):
        values = [F32.flushed(value) for value in values]
    if operation.modifiers == ("FTZ",):
        result = nearest(*values)
        if not (np.abs(result) == F32.least_normal).any():  # Only there does flushing change how it rounds.
            return _canonical(F32.flushed(result))
    scale = next((SCALES[modifier] for modifier in operation.modifiers if modifier in SCALES), 1.0)
    return finished(exact(*values, operation) * scale, F32, operation)


@executes("FADD", "UFADD", modifiers=f"FTZ SAT {ROUNDINGS}")
@executes("FMUL", "UFMUL", modifiers=f"FTZ FMZ SAT {ROUNDINGS} {' '.join(SCALES)}")
@executes("FFMA", "UFFMA", modifiers=f"FTZ FMZ SAT {ROUNDINGS}")
def arithmetic(threads: Threads, operation: Operation) -> None:
    values = [single(threads, operand) for operand in operation.sources]
    threads.write(operation.results[0], _compute(operation.opcode[-4:], operation, values))


def _element(threads: Threads, operand: Operand, index: int) -> Array:
    """`.F32x2.HI_LO` is a pair in order, and `.LO_HI` is one swapped. Anything else serves both elements.

    `.NP` negates the upper element, after any swap.
    """
    step = index ^ ("LO_HI" in operand.suffixes) if "F32x2" in operand.suffixes else 0
    value = signed(threads.u32(operand, step), operand, F32).view(np.float32)
    return -value if "NP" in operand.suffixes and index == 1 else value


@executes("FADD2", "FMUL2", "FFMA2", modifiers=f"FTZ FMZ {ROUNDINGS}", suffixes="F32 F32x2 HI_LO LO_HI NP")
def paired_arithmetic(threads: Threads, operation: Operation) -> None:
    for index in range(2):
        values = [_element(threads, operand, index) for operand in operation.sources]
        threads.write(operation.results[0], _compute(operation.opcode[:4], operation, values), index)


@executes("FHADD", "UFHADD", "FHFMA", "UFHFMA", modifiers=f"BF16 SAT {ROUNDINGS}", suffixes="H1")
def mixed_arithmetic(threads: Threads, operation: Operation) -> None:
    """Adds a 16-bit number, or the product of two, to an FP32 one."""
    *factors, addend = operation.sources
    term, *other = (number(threads, factor, half_format(operation)) for factor in factors)
    exact = total(term * other[0] if other else term, single(threads, addend), operation)
    threads.write(operation.results[0], finished(exact, F32, operation))


@executes("FCHK")
def check_division(threads: Threads, operation: Operation) -> None:
    """True where the short sequence for a / b could overflow or underflow, or meets a zero, an infinity or a NaN."""
    a, b = (
        (threads.u32(operand) >> F32.fraction_bits & 0xFF).astype(np.int32) - F32.bias for operand in operation.sources
    )
    safe = np.ones((1, 1), np.bool_)
    for exponent, (least, greatest) in zip((a, b, a - b), _SAFE_EXPONENTS, strict=True):
        safe = safe & (exponent >= least) & (exponent <= greatest)
    threads.write(operation.results[0], ~safe)
