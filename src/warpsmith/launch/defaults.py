"""A launch that is likely to work, guessed from what is known of a kernel's parameters."""

import re
from dataclasses import dataclass
from math import isqrt

from warpsmith.binary import KernelInfo
from warpsmith.launch.spec import Options, Param, Size, Spec
from warpsmith.targets.launching import POINTER_BYTES

ELEMENTS = 1 << 20
SIDE = 256
"""Of a matrix: small enough that a kernel with three nested sizes still ends at once."""
THREADS = 256
BLOCKS = 256
SHARED_BYTES_PER_THREAD = 16
FLOAT_VALUE = 1.5
"""Not 0 or 1, which would hide a change to the arithmetic that uses it."""

_COUNT = re.compile(r"n|.*(size|count|len|length|numel|elements|elems|items)|num", re.IGNORECASE)
_SIDE = re.compile(r"[mnkwh]|n[xyz]|ld\w?|.*(rows|cols|columns|width|height|dim)", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Usage:
    """What a kernel's code shows of the launch that it expects."""

    two_dimensional: bool = False
    dynamic_shared: bool = False


def guess_spec(kernel: KernelInfo, params: list[Param], usage: Usage) -> Spec:
    """Completes `params`, in place. A pointer comes with the shape of one element as its `shape`."""
    integers = [p for p in params if not p.is_pointer and p.value is None and _is_wide_integer(p.dtype)]
    sides = [p for p in integers if _SIDE.fullmatch(p.name or "")]
    counts = [p for p in integers if _COUNT.fullmatch(p.name or "")]
    threads = min(THREADS, kernel.max_threads or THREADS)
    block: list[Size] = [threads]
    grid: list[Size] = [BLOCKS]
    elements: Size = ELEMENTS
    if len(sides) > 1 or (usage.two_dimensional and (sides or counts)):
        sizes = sides or counts
        for param in sizes:
            param.value = SIDE
        side = sizes[0].name if len(sizes) == 1 else f"max({', '.join(str(param.name) for param in sizes)})"
        elements = f"{side} * {side}"
        grid = [f"cdiv({side}, block.x)"]
        if usage.two_dimensional:
            grid.append(f"cdiv({side}, block.y)")
    elif counts:
        counts[0].value = ELEMENTS
        elements = str(counts[0].name)
        grid = [f"cdiv({elements}, block.x)"]
    elif usage.two_dimensional:
        grid = [isqrt(BLOCKS)] * 2
    if usage.two_dimensional:
        block = [isqrt(threads)] * 2
    if kernel.required_cluster:
        grid = [
            size if blocks == 1 else f"cdiv({size}, {blocks}) * {blocks}"
            for size, blocks in zip([*grid, 1, 1], kernel.required_cluster, strict=False)
        ]
    _complete(params, elements)
    return Spec(
        kernel=kernel.name,
        grid=grid,
        block=list(kernel.required_block) if kernel.required_block else block,
        shared=f"block.x * block.y * {SHARED_BYTES_PER_THREAD}" if usage.dynamic_shared else None,
        params=params,
        options=Options(guessed=True),
    )


def _is_wide_integer(dtype: str | None) -> bool:
    return dtype in ("int32", "uint32", "int64", "uint64")


def _complete(params: list[Param], elements: Size) -> None:
    for param in params:
        if param.fields is not None:
            _complete(param.fields, elements)
        elif isinstance(param.shape, list):
            param.shape = [elements, *param.shape]
            param.init = param.init or "random"
        elif param.value is None:
            param.value = FLOAT_VALUE if "float" in (param.dtype or "") else 1


def opaque(name: str, size: int) -> Param:
    """A parameter of which only the size is known."""
    return Param(name=name, dtype="uint8", value=[0] * size)


def name_the_count(params: list[Param]) -> None:
    """Where names are unknown, a kernel's only integer is taken for its element count, `n`."""
    integers = [param for param in params if not param.is_pointer and _is_wide_integer(param.dtype)]
    if len(integers) == 1 and re.fullmatch(r"param\d+", integers[0].name or ""):
        integers[0].name = "n"


def spec_from_sizes(kernel: KernelInfo) -> Spec:
    """With nothing but the cubin: eight bytes are a pointer, and four an integer."""
    params = []
    for index, parameter in enumerate(kernel.parameters):
        name = f"param{index}"
        if parameter.size == POINTER_BYTES:
            params.append(Param(name=name, shape=[]))
        else:
            params.append(Param(name=name, dtype="int32") if parameter.size == 4 else opaque(name, parameter.size))
    name_the_count(params)
    return guess_spec(kernel, params, Usage())
