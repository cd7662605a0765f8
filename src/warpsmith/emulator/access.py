"""Loads and stores, once a memory has said where each lane's bytes are."""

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


def among(
    threads: Threads, flags: Flags, addresses: Array, locate: Callable[[Threads, Array], list[Place]]
) -> list[Place]:
    """The places of only those lanes whose flag is set. The others touch no memory and break no rule."""
    if flags.all():
        return locate(threads, addresses)
    lanes = threads.lanes & flags
    rows = lanes.any(axis=1)
    if not rows.any():
        return []
    places = []
    for data, offsets, selected in locate(threads.only(lanes), threads.full(addresses)[rows]):
        widened = np.zeros(threads.shape, np.bool_)
        widened[rows] = True if selected is None else selected
        places.append(Place(data, offsets, widened))
    return places


def words_in(size: int) -> int:
    return -(size // -WORD)


def aligned(threads: Threads, addresses: Array, size: int, use: Use, space: str) -> Flags | None:
    """Reports the lanes that are not. None if all are."""
    if not int(np.bitwise_or.reduce(addresses, axis=None)) % size:
        return None
    wrong = addresses & size - 1 != 0
    if (wrong & threads.lanes).any():
        address = threads.first(wrong, addresses)
        message = f"a {size}-byte {space} {use.value} at {address:#x}, which is not a multiple of {size}"
        threads.report("misaligned-access", wrong, message)
    return np.asarray(~wrong)


def _elements(data: Array, size: int) -> Array:
    """The memory with a row for each aligned element, and a column for each of its words."""
    unit = min(size, WORD)
    return data[: len(data) // size * size].view(f"<u{unit}").reshape(-1, size // unit)


def indices_of(offsets: Array, size: int) -> Array:
    return (offsets >> size.bit_length() - 1).astype(np.intp)


def selected_by(threads: Threads, value: Array, lanes: Flags | None) -> Array:
    return threads.full(value).reshape(-1) if lanes is None else threads.full(value)[lanes]


def load(threads: Threads, places: Iterable[Place], size: int) -> list[Array]:
    """Each word, as uint32; a smaller element is zero-extended. A lane with no place reads 0."""
    words: Array | None = None
    for data, offsets, lanes in places:
        found = _elements(data, size).take(indices_of(offsets, size), axis=0).astype(np.uint32, copy=False)
        if lanes is None:
            words = found.reshape(*threads.shape, -1)
        else:
            words = np.zeros((*threads.shape, found.shape[1]), np.uint32) if words is None else words
            words[lanes] = found
    return [np.zeros((1, 1), np.uint32) if words is None else words[..., step] for step in range(words_in(size))]


def store(threads: Threads, places: Iterable[Place], size: int, words: Sequence[Array]) -> None:
    """Where lanes collide, the GPU lets any one win. Here it is the last."""
    for data, offsets, lanes in places:
        elements, indices = _elements(data, size), indices_of(offsets, size)
        for step, word in enumerate(words):
            elements[:, step][indices] = selected_by(threads, word, lanes)
