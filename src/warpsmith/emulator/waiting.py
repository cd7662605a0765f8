"""Lanes that wait: at a convergence barrier, for the rest of their warp, or at a barrier of their block or cluster.

They are looked at only when nothing else can run, so that as many warps as possible go on together.
"""

from dataclasses import dataclass
from enum import Enum, auto
from typing import TYPE_CHECKING

import numpy as np

from warpsmith.emulator.lanes import LANES, Array, Masks, unpack
from warpsmith.isa import WORD_BYTES

if TYPE_CHECKING:
    from warpsmith.emulator.batch import Batch
    from warpsmith.emulator.threads import Threads

CONVERGENCE_BARRIERS = 16
BLOCK_BARRIERS = 16


class Wait(Enum):
    CONVERGENCE = auto()
    """BSYNC. The key is the convergence barrier."""
    WARP = auto()
    """WARPSYNC. The key is the mask of lanes to wait for."""
    COLLECTIVE = auto()
    """The same, after which lanes from several places run the code at one of them."""
    BLOCK = auto()
    """BAR. The key is the barrier."""
    CLUSTER = auto()


@dataclass(slots=True)
class _Waiters:
    kind: Wait
    address: int
    mask: Masks
    keys: Array
    """For each warp."""
    known: int


class Waiting:
    def __init__(self, batch: "Batch") -> None:
        self._batch = batch
        self._waiters: list[_Waiters] = []
        self.members = np.zeros((CONVERGENCE_BARRIERS, batch.warps), np.uint32)
        """The lanes that each convergence barrier waits for."""
        self.yielded = np.zeros(batch.warps, np.uint32)
        """Lanes that may be spinning on a lock, so that a convergence barrier need not wait for them for ever."""
        self.resume = np.zeros((batch.warps, LANES), np.uint64)
        """Where each lane goes at the end of a collective region."""
        shape = BLOCK_BARRIERS, len(batch.blocks)
        self.arrived = np.zeros(shape, np.int64)
        """Warps that have arrived at each barrier of each block without waiting."""
        self.expected = np.zeros(shape, np.int64)
        """How many warps complete it; 0 for all that are alive."""
        self.votes = np.zeros((2, *shape), np.uint32)
        """For a barrier that reduces: how many threads came, and for how many the predicate held."""
        self.tally = np.zeros((2, batch.warps), np.uint32)
        """The votes at the barrier that each warp passed last."""
        self.reduction = ""
        """The operation of the last barrier that reduced."""
        self.cluster_arrivals = np.zeros((batch.warps, LANES), np.int64)
        """How often each thread has arrived at its cluster's barrier."""

    def park(self, kind: Wait, threads: "Threads", keys: Array) -> None:
        batch = self._batch
        spread = np.zeros(batch.warps, np.uint32)
        spread[threads.rows] = threads.uniform(keys)[:, 0]
        mask = threads.mask
        for waiters in self._waiters:
            if waiters.address == batch.address:
                joining = np.where((waiters.mask == 0) | (waiters.keys == spread), mask, 0)
                waiters.keys = np.where(joining != 0, spread, waiters.keys)
                waiters.mask, waiters.known, mask = (
                    waiters.mask | joining,
                    waiters.known & batch.scheduler.known,
                    mask ^ joining,
                )
        if mask.any():
            self._waiters.append(_Waiters(kind, batch.address, mask, spread, batch.scheduler.known))

    def release(self, *, impatient: bool) -> None:
        """Makes ready all lanes whose wait is over. `impatient`: the others have had a whole turn without arriving."""
        blocks = self._complete_barriers()
        freed = [self._free(waiters, blocks, impatient) for waiters in self._waiters]
        for waiters, warps in zip(self._waiters, freed, strict=True):
            mask = np.where(warps, waiters.mask, 0)
            waiters.mask = waiters.mask ^ mask
            known = waiters.known
            if waiters.kind is Wait.CONVERGENCE:
                self.members[waiters.keys, np.arange(len(mask))] &= ~mask
            elif waiters.kind is Wait.COLLECTIVE:
                for other, own in zip(self._waiters, freed, strict=True):
                    if other.kind is Wait.COLLECTIVE:
                        joining = np.where(own & (mask != 0) & (other.keys == waiters.keys), other.mask, 0)
                        other.mask, mask, known = other.mask ^ joining, mask | joining, known & other.known
            self._batch.scheduler.add(waiters.address + WORD_BYTES, mask, known)
        self._waiters = [waiters for waiters in self._waiters if waiters.mask.any()]

    def _present(self, kind: Wait, keys: Array | int) -> Masks:
        """The lanes that wait in this way with this key, at any instruction."""
        present = np.zeros(self._batch.warps, np.uint32)
        for other in self._waiters:
            if other.kind is kind:
                present |= np.where(other.keys == keys, other.mask, 0)
        return present

    def _free(self, waiters: _Waiters, complete: Array, impatient: bool) -> Array:
        """For each warp, whether its wait is over."""
        batch = self._batch
        warps = np.arange(batch.warps)
        if waiters.kind is Wait.CLUSTER:
            arrivals = np.where(unpack(batch.alive), self.cluster_arrivals, np.iinfo(np.int64).max)
            size = batch.warps_a_block * batch.machine.blocks_a_cluster
            least = arrivals.reshape(-1, size * LANES).min(axis=1).repeat(size)
            return np.asarray(np.where(unpack(waiters.mask), self.cluster_arrivals, 0).max(axis=1) <= least)
        absent = batch.alive & ~self._present(waiters.kind, waiters.keys)
        if waiters.kind is Wait.BLOCK:
            return np.asarray(complete[waiters.keys, warps // batch.warps_a_block] & (absent == 0))
        if waiters.kind is Wait.CONVERGENCE:
            return np.asarray(self.members[waiters.keys, warps] & absent & ~(self.yielded * impatient) == 0)
        return np.asarray(waiters.keys & absent == 0)

    def _complete_barriers(self) -> Array:
        """Which barriers of which blocks complete now. A warp has arrived when all its living lanes have."""
        batch = self._batch
        complete = np.zeros(self.arrived.shape, np.bool_)
        alive = (batch.alive != 0).reshape(-1, batch.warps_a_block)
        keys = [waiters.keys[waiters.mask != 0] for waiters in self._waiters if waiters.kind is Wait.BLOCK]
        for barrier in np.unique(np.concatenate(keys)).tolist() if keys else ():
            here = alive & (self._present(Wait.BLOCK, barrier) == batch.alive).reshape(alive.shape)
            needed = np.where(self.expected[barrier] > 0, self.expected[barrier], alive.sum(axis=1))
            done = complete[barrier] = here.any(axis=1) & (here.sum(axis=1) + self.arrived[barrier] >= needed)
            passing = (here & done[:, None]).reshape(-1)
            self.tally[:, passing] = self.votes[:, barrier].repeat(batch.warps_a_block, axis=1)[:, passing]
            self.arrived[barrier, done] = np.maximum(self.arrived[barrier] + here.sum(axis=1) - needed, 0)[done]
            self.votes[:, barrier, done] = 0
            batch.shared.synchronise(done)
        return complete

    def report_deadlock(self) -> None:
        """Blames a block's barrier if lanes wait at one, since the other waits then follow from it."""
        waiters = max(self._waiters, key=lambda own: own.kind.value)
        others = [own.address for own in self._waiters if own is not waiters]
        whom = {Wait.BLOCK: "threads of the block", Wait.CLUSTER: "threads of the cluster"}.get(
            waiters.kind, "lanes of the warp"
        )
        self._batch.address = waiters.address
        message = f"this waits for {whom} that will never arrive"
        self._batch.report("deadlock", waiters.mask, message, others[0] if others else None)
