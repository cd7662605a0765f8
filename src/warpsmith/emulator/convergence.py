"""The convergence barriers B0 to B15, with which a warp's lanes meet again after a branch.

Each lane has its own copy of each. Parts of a warp take turns here more finely than on the GPU, and two parts that are
inside one function would otherwise overwrite each other's barriers.
"""

import numpy as np

from warpsmith.emulator.lanes import LANES, Masks, unpack
from warpsmith.emulator.threads import Threads

BARRIERS = 16


class Convergence:
    def __init__(self, warps: int) -> None:
        self._warps = warps
        self._members: dict[int, Masks] = {}
        self.yielded = np.zeros((BARRIERS, warps), np.uint32)
        """Members that have yielded, and may be spinning on a lock that a waiting lane holds."""

    def members(self, barrier: int) -> Masks:
        """For each lane, the lanes that it waits for."""
        if barrier not in self._members:
            self._members[barrier] = np.zeros((self._warps, LANES), np.uint32)
        return self._members[barrier]

    def assign(self, barrier: int, threads: Threads, value: Masks) -> None:
        members = self.members(barrier)
        members[threads.rows] = value if threads.whole else np.where(threads.lanes, value, members[threads.rows])

    def gather(self, barrier: int, threads: Threads) -> None:
        self.assign(barrier, threads, threads.enabled[:, None])
        self.yielded[barrier] &= ~threads.mask

    def awaited_by(self, barrier: int, mask: Masks) -> Masks:
        """For each warp, what the first of these lanes waits for."""
        first = np.bitwise_count(~mask & mask - np.uint32(1)) % LANES
        return np.asarray(self.members(barrier)[np.arange(self._warps), first])

    def leave(self, barrier: int, mask: Masks) -> None:
        """The other members no longer wait for these."""
        members, own = self.members(barrier), self.awaited_by(barrier, mask)
        members &= ~np.where(members == own[:, None], mask[:, None], np.uint32(0))
        members[unpack(mask)] = 0
