"""Loads, stores and atomic updates, once a memory has said where each lane's bytes are."""

from collections.abc import Callable, Iterable, Sequence
from enum import Enum
from typing import NamedTuple

import numpy as np

from warpsmith.emulator.lanes import Array, Flags
from warpsmith.emulator.threads import Threads

WORD = 4


class Use(Enum):
    LOAD = "load"
    STORE = "store"
    ATOMIC = "atomic"


class Place(NamedTuple):
    data: Array
    """The memory, as bytes."""
    offsets: Array
    """For each lane that `lanes` selects, in order."""
    lanes: Flags | None
    """None for all of them."""


def place(threads: Threads, data: Array, offsets: Array, valid: Flags | None = None) -> Place:
    """For the enabled lanes, or those of them that are valid."""
    if valid is None and threads.whole:
        return Place(data, threads.full(offsets).reshape(-1), None)
    lanes = threads.lanes if valid is None else threads.lanes & valid
    return Place(data, threads.full(offsets)[lanes], lanes)


def aligned(threads: Threads, addresses: Array, size: int, use: Use, space: str) -> Flags | None:
    """Reports the lanes that are not. None if all are."""
    if not int(np.bitwise_or.reduce(addresses, axis=None)) % size:
        return None
    wrong = addresses % size != 0
    if (wrong & threads.lanes).any():
        address = threads.first(wrong, addresses)
        message = f"a {size}-byte {space} {use.value} at {address:#x}, which is not a multiple of {size}"
        threads.report("misaligned-access", wrong, message)
    return np.asarray(~wrong)


def _elements(data: Array, size: int) -> Array:
    """The memory with a row for each aligned element, and a column for each of its words."""
    unit = min(size, WORD)
    return data[: len(data) // size * size].view(f"<u{unit}").reshape(-1, size // unit)


def _indices(offsets: Array, size: int) -> Array:
    return (offsets >> size.bit_length() - 1).astype(np.intp)


def _selected(threads: Threads, value: Array, lanes: Flags | None) -> Array:
    return threads.full(value).reshape(-1) if lanes is None else threads.full(value)[lanes]


def load(threads: Threads, places: Iterable[Place], size: int) -> list[Array]:
    """Each word, as uint32; a smaller element is zero-extended. A lane with no place reads 0."""
    words: Array | None = None
    for data, offsets, lanes in places:
        found = _elements(data, size).take(_indices(offsets, size), axis=0).astype(np.uint32, copy=False)
        if lanes is None:
            words = found.reshape(*threads.shape, -1)
        else:
            words = np.zeros((*threads.shape, found.shape[1]), np.uint32) if words is None else words
            words[lanes] = found
    return [np.zeros((1, 1), np.uint32) if words is None else words[..., step] for step in range(-(size // -WORD))]


def store(threads: Threads, places: Iterable[Place], size: int, words: Sequence[Array]) -> None:
    """Where lanes collide, the GPU lets any one win. Here it is the last."""
    for data, offsets, lanes in places:
        elements, indices = _elements(data, size), _indices(offsets, size)
        for step, word in enumerate(words):
            elements[:, step][indices] = _selected(threads, word, lanes)


def update(
    threads: Threads, places: Iterable[Place], size: int, change: Callable[..., Array], *operands: Array
) -> Array:
    """Atomically, lane after lane: memory becomes `change(old, *operands)`. Gives the old values. All are unsigned."""
    olds = np.zeros(threads.shape, f"<u{size}")
    for data, offsets, lanes in places:
        elements, indices = data[: len(data) // size * size].view(olds.dtype), _indices(offsets, size)
        values = [_selected(threads, operand, lanes) for operand in operands]
        old = np.empty(len(indices), olds.dtype)
        for turn in _turns(indices):
            old[turn] = elements[indices[turn]]
            elements[indices[turn]] = change(old[turn], *(value[turn] for value in values))
        olds[np.ones(threads.shape, np.bool_) if lanes is None else lanes] = old
    return olds


def _turns(indices: Array) -> list[Array]:
    """Sets of lanes with no address twice: the first lane at each address, then the second, and so on."""
    order = np.argsort(indices, kind="stable")
    ordered = indices[order]
    rank = np.arange(len(order)) - np.searchsorted(ordered, ordered)
    return np.split(order[np.argsort(rank, kind="stable")], np.cumsum(np.bincount(rank))[:-1])
