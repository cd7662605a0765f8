"""F2FP: conversions that pack narrow floating-point numbers into a register, or unpack them."""

import numpy as np

from warpsmith.emulator.floats import clamped, mode_of, number
from warpsmith.emulator.lanes import Array
from warpsmith.emulator.operation import Operation, executes
from warpsmith.emulator.rounding import F16, F32, FORMATS, TF32, Format
from warpsmith.emulator.threads import Threads

_LAYOUTS = "PACK_AB PACK_B MERGE_C PACK_AB_MERGE_C UNPACK_B UNPACK_B_MERGE_C"


def _formats(operation: Operation) -> tuple[Format, Format]:
    """The result's and the sources'. Before sm_89, nvdisasm names neither F16 nor F32."""
    named = [FORMATS[modifier] for modifier in operation.modifiers if modifier in FORMATS]
    return named[0] if named else F16, named[1] if len(named) > 1 else F32


def _converted(value: Array, form: Format, operation: Operation) -> Array:
    value = form.round(value, mode_of(operation))
    if operation.has("SATFINITE"):
        value = np.clip(value, -form.greatest, form.greatest)
    return form.encode(clamped(value, operation))


def _unknown(operation: Operation) -> str | None:
    if not operation.choice(_LAYOUTS):
        return "this layout"
    return (
        "an 8-bit result and no .SATFINITE"
        if _formats(operation)[0].bits == 8 and not operation.has("SATFINITE")
        else None
    )


@executes(
    "F2FP",
    "UF2FP",
    modifiers=f"{_LAYOUTS} F32 TF32 F16 BF16 E5M2 E4M3 RZ RELU SATFINITE",
    suffixes="H1",
    refuse=_unknown,
)
def pack_floats(threads: Threads, operation: Operation) -> None:
    """The first of two sources goes above the second. MERGE_C puts a half of the last source on top."""
    (target, form), sources, layout = _formats(operation), list(operation.sources), operation.choice(_LAYOUTS)
    word = np.zeros((1, 1), np.uint32)
    if layout.endswith("MERGE_C"):
        rest = sources.pop()
        word = threads.u32(rest) & 0xFFFF0000 if "H1" in rest.suffixes else threads.u32(rest) << 16
    if layout.startswith("UNPACK"):
        bits = threads.u32(sources[0]) >> (16 if "H1" in sources[0].suffixes else 0)
        values = [form.decode(bits), form.decode(bits >> form.bits)]
    else:
        values = [number(threads, source, form) for source in reversed(sources)]
    first = F32.bits - TF32.bits if target is TF32 else 0
    for index, value in enumerate(values):
        word = word | _converted(value, target, operation) << first + index * target.bits
    threads.write(operation.results[0], word)
