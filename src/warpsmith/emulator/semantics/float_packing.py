"""F2FP: conversions that pack narrow floating-point numbers into a register, or unpack them."""

import numpy as np

from warpsmith.emulator.floats import clamped, mode_of, number, upper_half
from warpsmith.emulator.lanes import Array
from warpsmith.emulator.operation import Operation, executes
from warpsmith.emulator.rounding import BF16, E4M3, E5M2, F16, F32, FORMATS, TF32, Format
from warpsmith.emulator.threads import Threads

_HALVES, _BYTES = (F16, BF16), (E5M2, E4M3)
_CONVERSIONS: dict[str, tuple[tuple[Format, ...], tuple[Format, ...]]] = {
    "PACK_AB": (_HALVES, (F32,)),
    "MERGE_C": (_HALVES, (F32,)),
    "PACK_B": ((TF32,), (F32,)),
    "PACK_AB_MERGE_C": (_BYTES, (F32,)),
    "UNPACK_B": ((F16,), _BYTES),
    "UNPACK_B_MERGE_C": (_BYTES, (F16,)),
}
"""The formats that each layout converts to, and from."""
_LAYOUTS = " ".join(_CONVERSIONS)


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
    (target, source), layout = _formats(operation), operation.choice(_LAYOUTS)
    targets, sources = _CONVERSIONS.get(layout, ((), ()))
    if target not in targets or source not in sources:
        return "these formats in this layout"
    return "an 8-bit result and no .SATFINITE" if target in _BYTES and not operation.has("SATFINITE") else None


@executes(
    "F2FP",
    modifiers=f"{_LAYOUTS} F32 TF32 F16 BF16 E5M2 E4M3 RZ RELU SATFINITE",
    suffixes="H1",
    refuse=_unknown,
)
def pack_floats(threads: Threads, operation: Operation) -> None:
    """The first of two sources goes above the second. MERGE_C puts a half of the last source on top."""
    (target, form), sources, layout = _formats(operation), list(operation.sources), operation.choice(_LAYOUTS)
    word: Array = np.zeros((1, 1), np.uint32)
    if layout.endswith("MERGE_C"):
        rest = sources.pop()
        word = upper_half(threads, rest)
    if layout.startswith("UNPACK"):
        bits = threads.u32(sources[0]) >> (16 if "H1" in sources[0].suffixes else 0)
        values = [form.decode(bits), form.decode(bits >> form.bits)]
    else:
        values = [number(threads, source, form) for source in reversed(sources)]
    first = F32.bits - TF32.bits if target is TF32 else 0
    for index, value in enumerate(values):
        word = word | _converted(value, target, operation) << first + index * target.bits
    threads.write(operation.results[0], word)
