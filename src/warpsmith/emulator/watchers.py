"""Watching a run: one warp's steps, and the stores that reach certain addresses."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from warpsmith.emulator.lanes import LANES, Array, first_lane
from warpsmith.emulator.operation import Operation
from warpsmith.emulator.records import StopError
from warpsmith.emulator.threads import Threads
from warpsmith.isa import Register
from warpsmith.launch.model import Dimensions

_STORING = frozenset(("ST", "STG", "STS", "RED", "REDG", "ATOM", "ATOMG", "ATOMS"))
_NARROW = {"U8": 1, "S8": 1, "U16": 2, "S16": 2}
_WORD = 4


class Warp(NamedTuple):
    block: Dimensions
    number: int


class Stores(NamedTuple):
    shared: bool
    addresses: Array
    size: int
    words: list[Array]
    """For an atomic, its operand."""


def stores_of(operation: Operation, threads: Threads) -> Stores | None:
    """Local memory is left out: two right versions of a kernel may spill differently."""
    if operation.opcode not in _STORING or operation.refusal or not threads.shape[0]:
        return None
    address, value = next(each for each in operation.sources if each.is_address), operation.sources[-1]
    shared = operation.opcode.endswith("S")
    words = [] if value is address else [threads.u32(value, step) for step in range(max(value.atoms[0].width, 1))]
    size = _NARROW.get(operation.choice(" ".join(_NARROW)), _WORD * max(len(words), 1))
    words = [threads.full(word & np.uint32((1 << 8 * min(size, _WORD)) - 1)) for word in words]
    return Stores(
        shared, threads.full(threads.offset(address.atoms) if shared else threads.address(address)), size, words
    )


class Stored(NamedTuple):
    lane: int
    shared: bool
    address: int
    words: tuple[int, ...]


@dataclass(slots=True)
class Step:
    address: int
    operation: Operation
    active: int
    enabled: int
    reads: dict[Register, Array]
    """One value for each lane, or one for all."""
    writes: dict[Register, Array] = field(default_factory=dict)
    stored: list[Stored] = field(default_factory=list)


class WarpWatcher:
    """Records the steps of one warp, and stops the run after `most` of them."""

    def __init__(self, warp: Warp, most: int) -> None:
        self._warp, self._most = warp, most
        self.steps: list[Step] = []
        self.cut_short = False
        self._open: Step | None = None

    def _index(self, threads: Threads) -> int | None:
        batch = threads.batch
        found = np.flatnonzero((batch.blocks == self._warp.block).all(axis=1))
        return int(found[0]) * batch.warps_a_block + self._warp.number if len(found) else None

    @staticmethod
    def _values(threads: Threads, index: int, registers: tuple[Register, ...]) -> dict[Register, Array]:
        batch, values = threads.batch, {}
        for register in registers:
            if register.file in batch.files:
                values[register] = batch.files[register.file][register.index, index].copy()
            elif register.file in batch.predicates:
                lanes = np.arange(LANES if register.file == "P" else 1, dtype=np.uint32)
                values[register] = batch.predicates[register.file][register.index, index] >> lanes & np.uint32(1)
        return values

    def before(self, operation: Operation, threads: Threads) -> None:
        index, self._open = self._index(threads), None
        if index is None or not threads.active[index]:
            return
        if len(self.steps) == self._most:
            self.cut_short = True
            raise StopError
        enabled = int(threads.mask[index])
        reads = self._values(threads, index, operation.instruction.reads)
        step = self._open = Step(threads.batch.address, operation, int(threads.active[index]), enabled, reads)
        self.steps.append(step)
        if enabled and (stores := stores_of(operation, threads)):
            row = int(np.searchsorted(threads.warps, index))
            step.stored = [
                Stored(
                    lane,
                    stores.shared,
                    int(stores.addresses[row, lane]),
                    tuple(int(w[row, lane]) for w in stores.words),
                )
                for lane in range(LANES)
                if enabled >> lane & 1
            ]

    def after(self, operation: Operation, threads: Threads) -> None:
        if self._open and self._open.enabled and (index := self._index(threads)) is not None:
            self._open.writes = self._values(threads, index, operation.instruction.writes)


class StoreFinder:
    """Stops the run at the first store to any of some bytes of global memory."""

    def __init__(self, addresses: Array) -> None:
        self._addresses = addresses
        """Sorted."""
        self.warp: Warp | None = None

    def before(self, operation: Operation, threads: Threads) -> None:
        stores = stores_of(operation, threads)
        if stores is None or stores.shared:
            return
        low, high = (np.searchsorted(self._addresses, stores.addresses + np.uint64(end)) for end in (0, stores.size))
        hits = threads.spread(low != high)
        if hits.any():
            block, number = divmod(first_lane(hits)[0], threads.batch.warps_a_block)
            x, y, z = threads.batch.blocks[block].tolist()
            self.warp = Warp((x, y, z), number)
            raise StopError

    def after(self, operation: Operation, threads: Threads) -> None:
        pass
