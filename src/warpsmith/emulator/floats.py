"""How floating-point instructions read their operands and finish their results."""

import numpy as np

from warpsmith.emulator.fused import sum_to_odd
from warpsmith.emulator.lanes import Array
from warpsmith.emulator.operation import Operation, Refuse
from warpsmith.emulator.rounding import BF16, F16, F32, F64, Format, Mode
from warpsmith.emulator.threads import Threads
from warpsmith.isa.operands import Operand

ROUNDINGS = "RM RP RZ"
SWIZZLES = {"H0_H0": (0, 0), "H1_H1": (16, 16), "H0_NH1": (16, 0)}
"""Where the low and the high half come from. A name gives the high half first, and NH1 is negated before bars apply."""
_MODES = {"RM": Mode.RM, "FLOOR": Mode.RM, "RP": Mode.RP, "CEIL": Mode.RP, "RZ": Mode.RZ, "TRUNC": Mode.RZ}


def mode_of(operation: Operation) -> Mode:
    return next((_MODES[modifier] for modifier in operation.modifiers if modifier in _MODES), Mode.RN)


def flushes(operation: Operation) -> bool:
    return operation.has("FTZ", "FMZ")


def half_format(operation: Operation) -> Format:
    return BF16 if operation.has("BF16", "BF16_V2") else F16


def illegal(*combinations: str) -> Refuse:
    """Refuses modifiers that nvdisasm prints together, but on which a GPU faults."""

    def refuse(operation: Operation) -> str | None:
        found = (own.split() for own in combinations if set(own.split()) <= set(operation.modifiers))
        return next((" and ".join(f".{modifier}" for modifier in own) for own in found), None)

    return refuse


def signed(bits: Array, operand: Operand, form: Format) -> Array:
    """Applies the operand's bars and minus sign."""
    if "|" in operand.prefix:
        bits = bits & form.sign - 1
    return bits ^ form.sign if "-" in operand.prefix else bits


def bits_of(threads: Threads, operand: Operand, form: Format) -> Array:
    """One number, with bars and sign applied."""
    if form is F64:
        return signed(threads.u64(operand), operand, form)
    bits = threads.u32(operand)
    if form is not F32:
        upper = "H1" in operand.suffixes or operand.atoms[0].kind == "f32"
        bits = bits >> 16 if upper else bits & 0xFFFF
    return signed(bits, operand, form)


def number(threads: Threads, operand: Operand, form: Format, *, flush: bool = False) -> Array:
    """As float64."""
    value = form.decode(bits_of(threads, operand, form))
    return form.flushed(value) if flush else value


def single(threads: Threads, operand: Operand, *, flush: bool = False) -> Array:
    """As float32."""
    value = signed(threads.u32(operand), operand, F32).view(np.float32)
    return F32.flushed(value) if flush else value


def half_pairs(threads: Threads, operation: Operation, sources: list[Operand] | None = None) -> list[Array]:
    """Each source but the predicates, as float64, with a first axis for the low and the high half."""
    form, pairs = half_format(operation), []
    operands = iter(sources or operation.sources_of(predicates=False))
    for operand in operands:
        if operand.is_immediate:  # A pair is written as two operands, the high half first.
            halves = [bits_of(threads, own, form) for own in (next(operands, operand), operand)]
        elif "F32" in operand.suffixes:  # How sm_75 converts toward zero.
            halves = [form.encode(form.round(number(threads, operand, F32), Mode.RZ))] * 2
        else:
            bits = threads.u32(operand) ^ F32.sign if "H0_NH1" in operand.suffixes else threads.u32(operand)
            shifts = SWIZZLES[operand.suffixes[0]] if operand.suffixes else (0, 16)
            halves = [signed(bits >> shift, operand, form) for shift in shifts]
        pair = form.decode(np.stack(halves))
        pairs.append(form.flushed(pair) if flushes(operation) else pair)
    return pairs


def packed(halves: Array) -> Array:
    word: Array = halves[0] | halves[1] << 16
    return word


def upper_half(threads: Threads, operand: Operand) -> Array:
    """The half that the operand names, moved to the top of a word."""
    bits = threads.u32(operand)
    return bits & 0xFFFF0000 if "H1" in operand.suffixes else bits << 16


def product(a: Array, b: Array, operation: Operation) -> Array:
    """Exact, for FP32 and narrower. With FMZ, zero times anything is +0."""
    exact: Array = np.multiply(a, b, dtype=np.float64)
    return np.where((a == 0) | (b == 0), 0.0, exact) if operation.has("FMZ") else exact


def total(a: Array, b: Array, operation: Operation) -> Array:
    """As good as exact, for a result in FP32 or narrower."""
    return sum_to_odd(a.astype(np.float64, copy=False), b.astype(np.float64, copy=False), mode_of(operation))


def clamped(value: Array, operation: Operation) -> Array:
    """SAT makes NaN zero, and RELU keeps it."""
    if operation.has("SAT"):
        return np.where(value > 0, np.minimum(value, 1), 0)
    return np.where(value <= 0, 0, value) if operation.has("RELU") else value


def finished(exact: Array, form: Format, operation: Operation) -> Array:
    """The bits of a result: rounded, flushed and clamped as the modifiers say."""
    return form.encode(clamped(form.round(exact, mode_of(operation), flush=flushes(operation)), operation))
