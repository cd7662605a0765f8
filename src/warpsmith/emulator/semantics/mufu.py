"""The multi-function unit. The hardware interpolates in tables; the true value, rounded, is within its error."""

from collections.abc import Callable

import numpy as np

from warpsmith.emulator.floats import number, signed
from warpsmith.emulator.lanes import Array
from warpsmith.emulator.operation import Operation, executes
from warpsmith.emulator.rounding import F16, F32, F64, FORMATS, Format, Mode
from warpsmith.emulator.threads import Threads

_UPPER_WORD = Format(F64.exponent_bits, F64.fraction_bits - 32)


def _sine(turns: Array) -> Array:
    """The argument is in whole turns. Folding it into the first quarter makes the zeros exact."""
    part = np.abs(turns) % 1
    size: Array = np.sin(2 * np.pi * np.minimum(part % 0.5, 0.5 - part % 0.5))
    return np.where((part >= 0.5) ^ np.signbit(turns), -size, size)


_FUNCTIONS: dict[str, Callable[[Array], Array]] = {
    "RCP": np.reciprocal,
    "RSQ": lambda value: 1 / np.sqrt(value),
    "SQRT": np.sqrt,
    "EX2": np.exp2,
    "LG2": np.log2,
    "SIN": _sine,
    "COS": lambda turns: _sine(np.abs(turns) % 1 + 0.25),
    "TANH": np.tanh,
}
_NAMES = " ".join([*_FUNCTIONS, "RCP64H", "RSQ64H"])


def _of_upper_word(threads: Threads, operation: Operation, function: Callable[[Array], Array]) -> Array:
    """From the upper word of a double to that of the result."""
    (source,) = operation.sources
    word = signed(threads.u32(source, int(source.is_immediate)), source, F32)
    value = function(F64.flushed((word.astype(np.uint64) << 32).view(np.float64)))
    bits = (F64.flushed(_UPPER_WORD.round(value)).view(np.uint64) >> 32).astype(np.uint32)
    return np.where(np.isnan(value), np.uint32(F32.nan), bits)


@executes("MUFU", modifiers=f"{_NAMES} F16 BF16", suffixes="H1")
def special_function(threads: Threads, operation: Operation) -> None:
    """Subnormal operands and results are zero, except in FP16 and for TANH."""
    name, form = operation.choice(_NAMES), FORMATS[operation.choice("F16 BF16", "F32")]
    if name.endswith("64H"):
        bits = _of_upper_word(threads, operation, _FUNCTIONS[name.removesuffix("64H")])
    else:
        flush = form is not F16 and name != "TANH"
        value = F32.round(_FUNCTIONS[name](number(threads, operation.sources[0], form, flush=flush)))
        if form is not F32:  # A 16-bit result is the FP32 one cut short.
            value = np.where(np.isinf(form.round(value)), form.round(value), form.round(value, Mode.RZ))
        bits = form.encode(form.flushed(value) if flush else value)
    threads.write(operation.results[0], bits)
