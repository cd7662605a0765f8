"""Shared memory, with its checks: bounds, reads of bytes that nothing wrote, and races between warps."""

from typing import TYPE_CHECKING

import numpy as np

from warpsmith.emulator.access import Place, Use, aligned, place
from warpsmith.emulator.lanes import Array, Flags
from warpsmith.emulator.races import RaceDetector
from warpsmith.emulator.threads import Threads
from warpsmith.emulator.traffic import Sharing, count_wavefronts

if TYPE_CHECKING:
    from warpsmith.emulator.batch import Batch

RANK_SHIFT = 24
"""Above this bit, a shared address names a block of the cluster."""
OFFSET_MASK = np.uint32((1 << RANK_SHIFT) - 1)
WIDEST_ACCESS = 16
_USUAL_SHARING = {Use.LOAD: Sharing.ACROSS_PASSES, Use.STORE: Sharing.IN_A_PASS, Use.ATOMIC: Sharing.NONE}


class SharedMemory:
    def __init__(self, batch: "Batch") -> None:
        self._batch = batch
        self.first, self.end = batch.machine.shared_bounds
        self.stride = -(self.end // -WIDEST_ACCESS) * WIDEST_ACCESS
        self.data = np.zeros(len(batch.blocks) * self.stride, np.uint8)
        self.races = RaceDetector(len(batch.blocks), self.stride)

    def synchronise(self, blocks: Flags) -> None:
        """What these blocks' warps did so far is ordered before what they do next."""
        self.races.forget(blocks)

    def fence(self, threads: Threads) -> None:
        self.races.trust(threads.blocks[:, 0])

    def locate_own(
        self, threads: Threads, addresses: Array, size: int, use: Use, sharing: Sharing | None = None
    ) -> list[Place]:
        """LDS and STS reach only their own block, whatever rank the address holds."""
        return self._locate(threads, threads.blocks, addresses, size, use, sharing)

    def locate(self, threads: Threads, addresses: Array, size: int, use: Use) -> list[Place]:
        """For an address in the cluster's window."""
        cluster = self._batch.machine.blocks_a_cluster
        ranks = addresses >> np.uint32(RANK_SHIFT)
        blocks = threads.blocks // cluster * cluster + ranks if cluster > 1 else threads.blocks
        return self._locate(
            threads, blocks, np.where(ranks < cluster, addresses, OFFSET_MASK & ~np.uint32(size - 1)), size, use, None
        )

    def _locate(
        self, threads: Threads, blocks: Array, addresses: Array, size: int, use: Use, sharing: Sharing | None
    ) -> list[Place]:
        offsets = addresses & OFFSET_MASK
        count_wavefronts(threads, offsets, size, sharing or _USUAL_SHARING[use])
        valid = aligned(threads, offsets, size, use, "shared")
        if int(offsets.min()) < self.first or int(offsets.max()) + size > self.end:
            outside = (offsets < self.first) | (offsets + np.uint32(size) > self.end)
            if (outside & threads.lanes).any():
                offset = threads.first(outside, offsets)
                offset -= offset >> RANK_SHIFT - 1 << RANK_SHIFT  # A negative index wraps around.
                where = f"at byte {offset - self.first:,} of {self.end - self.first:,}"
                threads.report("out-of-bounds", outside, f"a {size}-byte shared {use.value} {where}")
            valid = ~outside if valid is None else valid & ~outside
        found = place(threads, self.data, (blocks * self.stride).astype(np.uint32) + offsets, valid)
        self.races.note(threads, found, size, use)
        return [found]
