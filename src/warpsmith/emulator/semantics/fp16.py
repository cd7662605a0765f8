"""Arithmetic on pairs of FP16 or BF16 numbers."""

from warpsmith.emulator.floats import SWIZZLES, finished, half_format, half_pairs, illegal, packed, product, total
from warpsmith.emulator.lanes import Array
from warpsmith.emulator.operation import Operation, executes
from warpsmith.emulator.rounding import F32, Mode
from warpsmith.emulator.threads import Threads

_SUFFIXES = " ".join(SWIZZLES)
_ILLEGAL = illegal("BF16_V2 FTZ", "BF16_V2 FMZ", "BF16_V2 SAT", "BF16_V2 F32")


def _unknown(operation: Operation) -> str | None:
    if operation.sources_of(predicates=True):
        return "a predicate operand"
    registers = [source for source in operation.sources if source.layout in ("R", "UR") and not source.atoms[0].zero]
    if operation.has("F32") and not all(register.suffixes for register in registers):
        return ".F32 and a pair as a source"
    return _ILLEGAL(operation)


def _write(threads: Threads, operation: Operation, exact: Array) -> None:
    """With F32 the result is that of the low halves alone, widened to FP32.

    It is rounded to FP16 first, as in the PTX from which ptxas makes it for sm_75. No Turing GPU has confirmed that.
    """
    if operation.has("F32"):
        threads.write(operation.results[0], finished(half_format(operation).round(exact[0], Mode.RN), F32, operation))
    else:
        threads.write(operation.results[0], packed(finished(exact, half_format(operation), operation)))


@executes("HADD2", modifiers="F32 BF16_V2 FTZ SAT", suffixes=f"{_SUFFIXES} F32", refuse=_unknown)
def add(threads: Threads, operation: Operation) -> None:
    a, b = half_pairs(threads, operation)
    _write(threads, operation, total(a, b, operation))


@executes("HMUL2", modifiers="F32 BF16_V2 FTZ FMZ SAT", suffixes=_SUFFIXES, refuse=_unknown)
def multiply(threads: Threads, operation: Operation) -> None:
    a, b = half_pairs(threads, operation)
    _write(threads, operation, product(a, b, operation))


@executes("HFMA2", modifiers="MMA BF16_V2 FTZ FMZ SAT RELU", suffixes=_SUFFIXES, refuse=_unknown)
def multiply_add(threads: Threads, operation: Operation) -> None:
    """MMA only chooses the pipe."""
    a, b, c = half_pairs(threads, operation)
    _write(threads, operation, total(product(a, b, operation), c, operation))
