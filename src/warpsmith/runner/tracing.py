"""One warp's way through a kernel, and the first store at which two cubins part."""

from collections import Counter
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from warpsmith.binary import Cubin
from warpsmith.emulator.watchers import Step, Stored, StoreFinder, Warp, WarpWatcher
from warpsmith.launch.model import Dimensions, Launch
from warpsmith.runner.emulation import Emulation

MOST_STEPS = 200_000


class Traced(NamedTuple):
    emulation: Emulation
    steps: list[Step]
    cut_short: bool


class Difference(NamedTuple):
    position: int
    """Among the steps of the cubin that made the store."""
    stored: Stored
    other: tuple[int, ...] | None
    """What the other cubin stored there; None if it stored nothing."""


def trace_warp(cubin: Cubin, launch: Launch, warp: Warp, step_limit: int | None, most: int = MOST_STEPS) -> Traced:
    """Runs only the warp's block, with the rest of its cluster; or the whole grid, if the launch is cooperative."""
    watcher = WarpWatcher(warp, most)
    emulation = Emulation(cubin, launch, step_limit, watcher)
    emulation.run(None if launch.call.cooperative else _cluster_of(warp.block, launch.call.cluster or (1, 1, 1)))
    return Traced(emulation, watcher.steps, watcher.cut_short)


def _cluster_of(block: Dimensions, cluster: Dimensions) -> list[Dimensions]:
    xs, ys, zs = (range(at - at % size, at - at % size + size) for at, size in zip(block, cluster, strict=True))
    return [(x, y, z) for z, y, x in product(zs, ys, xs)]


def first_warp_to_differ(cubins: Sequence[Cubin], launch: Launch, step_limit: int | None) -> Warp | None:
    """Runs both whole. Gives the first warp that stores to a byte of a buffer which they leave different."""
    runs = [Emulation(cubin, launch, step_limit) for cubin in cubins]
    for run in runs:
        run.run()
    ours, theirs = (run.machine.image.buffers.values() for run in runs)
    for one, other in zip(ours, theirs, strict=True):
        differing = np.flatnonzero(one.data != other.data).astype(np.uint64) + np.uint64(one.start)
        for cubin in cubins if len(differing) else ():
            finder = StoreFinder(differing)
            Emulation(cubin, launch, step_limit, finder).run()
            if finder.warp:
                return finder.warp
    return None


def first_difference(ours: Sequence[Step], theirs: Sequence[Step]) -> Difference | None:
    """A lane's n-th store to an address is compared with the other's n-th, so moving a store is no difference."""
    history: dict[tuple[int, bool, int], list[int]] = {}
    for step in theirs:
        for stored in step.stored:
            for place, word in _words(stored):
                history.setdefault(place, []).append(word)
    made: Counter[tuple[int, bool, int]] = Counter()
    for position, step in enumerate(ours):
        for stored in step.stored:
            places = [place for place, _ in _words(stored)]
            other = tuple(history[place][made[place]] for place in places if made[place] < len(history.get(place, ())))
            made.update(places)
            if other != stored.words:
                return Difference(position, stored, other or None)
    return None


def _words(stored: Stored) -> list[tuple[tuple[int, bool, int], int]]:
    """Word by word, so that one wide store equals several narrow ones."""
    return [((stored.lane, stored.shared, stored.address + 4 * at), word) for at, word in enumerate(stored.words)]
