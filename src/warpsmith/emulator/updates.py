"""Atomic updates. They take effect lane after lane, which is one of the orders that the GPU may choose."""

from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from math import isqrt
from typing import NamedTuple

import numpy as np

from warpsmith.emulator.access import Place, indices_of, selected_by
from warpsmith.emulator.lanes import Array
from warpsmith.emulator.rounding import BF16, F16, F32, Format
from warpsmith.emulator.threads import Threads


class Update(NamedTuple):
    step: Callable[..., Array]
    """The new values of different cells, from their old ones and each lane's operands."""
    chain: Callable[..., Array | None] | None = None
    """The values that one cell takes as many lanes update it, from its first, in an array of one. None if it cannot."""


def update(threads: Threads, places: Iterable[Place], how: Update, operands: Sequence[Array]) -> Array:
    """Gives each lane's old value. The cells have the type of the operands."""
    dtype = operands[0].dtype
    olds = np.zeros(threads.shape, dtype)
    for data, offsets, lanes in places:
        cells = data[: len(data) // dtype.itemsize * dtype.itemsize].view(dtype)
        values = [selected_by(threads, operand, lanes) for operand in operands]
        old = apply(cells, indices_of(offsets, dtype.itemsize), how, values)
        olds.reshape(-1)[slice(None) if lanes is None else lanes.reshape(-1)] = old
    return olds


def apply(cells: Array, indices: Array, how: Update, values: Sequence[Array]) -> Array:
    """A crowded cell is one chain, and the rest take turns of one lane a cell. So n lanes need 2 sqrt(n) steps."""
    old = np.empty(len(indices), cells.dtype)
    order = np.argsort(indices, kind="stable")
    ordered = indices[order]
    starts = np.flatnonzero(np.diff(ordered, prepend=-1))
    counts = np.diff(starts, append=len(order))
    for crowded in np.flatnonzero(counts > isqrt(len(order))).tolist():
        lanes, index = order[starts[crowded] :][: counts[crowded]], ordered[starts[crowded]]
        history = how.chain(cells[index : index + 1], *(value[lanes] for value in values)) if how.chain else None
        if history is not None:
            old[lanes], cells[index], counts[crowded] = history[:-1], history[-1], 0
    for turn in range(counts.max(initial=0)):
        starts, counts = starts[counts > turn], counts[counts > turn]
        lanes = order[starts + turn]
        old[lanes] = before = cells[indices[lanes]]
        cells[indices[lanes]] = how.step(before, *(value[lanes] for value in values))
    return old


def combining(operation: np.ufunc) -> Update:
    return Update(operation, lambda first, values: operation.accumulate(np.append(first, values), dtype=first.dtype))


def _counting(step: Callable[..., Array], one: Callable[[int, int], int]) -> Update:
    return Update(
        step, lambda first, limits: np.fromiter(accumulate(np.append(first, limits).tolist(), one), np.uint32)
    )


INCREMENT = _counting(
    lambda old, limit: np.where(old >= limit, 0, old + 1), lambda old, limit: 0 if old >= limit else old + 1
)
DECREMENT = _counting(
    lambda old, limit: np.where((old == 0) | (old > limit), limit, old - 1),
    lambda old, limit: old - 1 if 0 < old <= limit else limit,
)
EXCHANGE = Update(lambda _, new: new, np.append)


def _swaps(first: Array, expected: Array, new: Array) -> Array:
    history = np.empty(len(new) + 1, first.dtype)
    current, lane = first, 0
    while len(matches := np.flatnonzero((expected[lane:] == current) & (new[lane:] != current))):
        winner = lane + int(matches[0])
        history[lane : winner + 1] = current
        current, lane = new[winner : winner + 1], winner + 1
    history[lane:] = current
    return history


def _swap(old: Array, expected: Array, new: Array) -> Array:
    return np.where(old == expected, new, old)


COMPARE_AND_SWAP = Update(_swap, _swaps)


def _sums(first: Array, values: Array, *, least: float = 0) -> Array | None:
    """For the formats that NumPy has, unless a NaN or a number that would be flushed turns up."""
    numbers = np.append(first, values).view(f"<f{first.itemsize}")
    history = np.add.accumulate(numbers)
    ordinary = all(((np.abs(each) >= least) | (each == 0)).all() for each in (numbers, history))
    return history.view(first.dtype) if ordinary else None


def _narrow_sum(form: Format, *, flush: bool = False) -> Callable[[Array, Array], Array]:
    def step(old: Array, value: Array) -> Array:
        a, b = (form.flushed(each) if flush else each for each in (form.decode(old), form.decode(value)))
        total = form.round(a + b)
        return form.encode(form.flushed(total) if flush else total)

    return step


def _double_sum(old: Array, value: Array) -> Array:
    """Unlike DADD, it passes on a signalling NaN as it is."""
    total = old.view(np.float64) + value.view(np.float64)
    bits = np.where(np.isnan(total), -np.nan, total).view(np.uint64)
    for operand in (old, value):
        bits = np.where(np.isnan(operand.view(np.float64)), operand, bits)
    return bits


FLOAT_SUMS = {
    "F16": Update(_narrow_sum(F16), _sums),
    "BF16": Update(_narrow_sum(BF16)),
    "F32": Update(_narrow_sum(F32, flush=True), lambda first, values: _sums(first, values, least=F32.least_normal)),
    "F64": Update(_double_sum, _sums),
}
"""On the numbers' bits. An atomic sum in FP32 always flushes subnormal numbers."""
