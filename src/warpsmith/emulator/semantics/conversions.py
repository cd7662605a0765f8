"""Conversions of one number between floating-point formats, and to and from integers."""

from dataclasses import replace

import numpy as np

from warpsmith.emulator.floats import ROUNDINGS, bits_of, clamped, flushes, illegal, mode_of, number, upper_half
from warpsmith.emulator.fused import fma64, sum_to_odd
from warpsmith.emulator.lanes import Array
from warpsmith.emulator.operation import Operation, executes
from warpsmith.emulator.rounding import F32, F64, FORMATS, TO_INTEGER, Format
from warpsmith.emulator.threads import Threads

_INTEGERS: dict[str, type[np.integer]] = {
    "U8": np.uint8,
    "U16": np.uint16,
    "U32": np.uint32,
    "U64": np.uint64,
    "S8": np.int8,
    "S16": np.int16,
    "S32": np.int32,
    "S64": np.int64,
}
_INTEGER_NAMES = " ".join(_INTEGERS)
_FLOAT_NAMES = "F16 BF16 F32 F64"
_DIRECTIONS = "FLOOR CEIL TRUNC"
_PARTS = {"B1": 8, "B2": 16, "B3": 24, "H1": 16}


def _format_of(operation: Operation) -> Format:
    return FORMATS[operation.choice(_FLOAT_NAMES, "F32")]


def _integer_of(operation: Operation) -> type[np.integer]:
    return _INTEGERS[operation.choice(_INTEGER_NAMES, "S32")]


def _source(threads: Threads, operation: Operation, form: Format) -> Array:
    return number(threads, operation.sources[0], form, flush=flushes(operation))


def _encoded(threads: Threads, operation: Operation, value: Array, target: Format, source: Format) -> Array:
    """To or from FP64, a NaN keeps its sign and as much of its payload as fits, whatever bars or minus it has."""
    bits = value.view(np.uint64) if target is F64 else target.encode(value)
    if F64 not in (target, source) or not np.isnan(value).any():
        return bits
    nan = bits_of(threads, replace(operation.sources[0], prefix=""), source).astype(np.uint64)
    payload = (nan << 64 - source.fraction_bits) >> 64 - target.fraction_bits
    quiet = target.sign - (1 << target.fraction_bits - 1)
    kept = (nan >> source.bits - 1 << target.bits - 1) | quiet | payload
    return np.where(np.isnan(value), kept.astype(bits.dtype), bits)


@executes("F2F", "UF2F", modifiers=f"{_FLOAT_NAMES} {ROUNDINGS} FTZ", suffixes="H1")
def float_to_float(threads: Threads, operation: Operation) -> None:
    """The first format is the result's."""
    target, source = (FORMATS[modifier] for modifier in operation.modifiers if modifier in FORMATS)
    value = _source(threads, operation, source)
    if target is not F64:
        value = target.round(value, mode_of(operation), flush=flushes(operation))
    threads.write(operation.results[0], _encoded(threads, operation, value, target, source))


@executes("FRND", "UFRND", modifiers=f"{_FLOAT_NAMES} {_DIRECTIONS} FTZ", suffixes="H1")
def round_to_whole(threads: Threads, operation: Operation) -> None:
    form = _format_of(operation)
    value = TO_INTEGER[mode_of(operation)](_source(threads, operation, form))
    threads.write(operation.results[0], _encoded(threads, operation, value, form, form))


def _integer(value: Array, operation: Operation) -> Array:
    """Saturates, and extends to 32 bits or more. NaN gives the type's top bit alone, or zero with NTZ or RELU."""
    dtype = _integer_of(operation)
    limits, whole = np.iinfo(dtype), TO_INTEGER[mode_of(operation)](value)
    result: Array = np.clip(whole, limits.min, limits.max).astype(dtype)
    result[whole >= float(limits.max)] = limits.max  # A float64 cannot hold the 64-bit limits.
    result = result.astype(np.uint64 if limits.bits == 64 else np.uint32)
    result[np.isnan(whole)] = 0 if operation.has("NTZ", "RELU") else 1 << limits.bits - 1
    return result


@executes("F2I", "UF2I", modifiers=f"{_FLOAT_NAMES} {_INTEGER_NAMES} {_DIRECTIONS} FTZ NTZ", suffixes="H1")
def float_to_integer(threads: Threads, operation: Operation) -> None:
    threads.write(operation.results[0], _integer(_source(threads, operation, _format_of(operation)), operation))


@executes("F2IP", "UF2IP", modifiers="U8 S8 F32 NTZ TRUNC RELU", suffixes="H1", refuse=illegal("U8 RELU"))
def floats_to_bytes(threads: Threads, operation: Operation) -> None:
    """From the top: a half of the third source, then the first's byte, then the second's."""
    *sources, rest = operation.sources
    high, low = (_integer(clamped(number(threads, source, F32), operation), operation) & 0xFF for source in sources)
    threads.write(operation.results[0], upper_half(threads, rest) | high << 8 | low)


@executes(
    "I2F", "UI2F", "I2FP", "UI2FP", modifiers=f"{_FLOAT_NAMES} {_INTEGER_NAMES} {ROUNDINGS}", suffixes=" ".join(_PARTS)
)
def integer_to_float(threads: Threads, operation: Operation) -> None:
    (source,), form, dtype, mode = operation.sources, _format_of(operation), _integer_of(operation), mode_of(operation)
    if np.iinfo(dtype).bits == 64:
        whole = (threads.u64(source) << 32 * source.is_immediate).view(dtype)  # An immediate is the upper word.
        high, low = (whole >> 32) * 2.0**32, whole.astype(np.uint32).astype(np.float64)
        value = fma64(high, np.ones((1, 1)), low, mode) + 0.0 if form is F64 else sum_to_odd(high, low)
    else:
        shift = _PARTS[source.suffixes[0]] if source.suffixes else 0
        value = (threads.u32(source) >> shift).astype(dtype).astype(np.float64)
    threads.write(operation.results[0], value if form is F64 else form.encode(form.round(value, mode)))
