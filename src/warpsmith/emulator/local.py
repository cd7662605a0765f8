"""Local memory: each thread's stack."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from warpsmith.emulator.access import Place, Use, aligned, place
from warpsmith.emulator.lanes import LANE_NUMBERS, LANES, Array
from warpsmith.emulator.threads import Threads

if TYPE_CHECKING:
    from warpsmith.emulator.batch import Batch

STACK_TOP = 0xFFFDC0
"""The first stack pointer. The stack grows down."""


class LocalMemory:
    def __init__(self, batch: "Batch") -> None:
        self.size = batch.machine.stack_bytes
        self._threads = batch.warps * LANES

    @cached_property
    def data(self) -> Array:
        """Most kernels use none."""
        return np.zeros(self._threads * self.size, np.uint8)

    def locate(self, threads: Threads, addresses: Array, size: int, use: Use) -> list[Place]:
        if use is Use.ATOMIC:
            threads.report("out-of-bounds", threads.lanes, "an atomic on local memory, which has no atomics")
            return []
        valid = aligned(threads, addresses, size, use, "local")
        offsets = addresses - np.uint32(STACK_TOP - self.size)
        outside = offsets > self.size - size
        if (outside & threads.lanes).any():
            depth = STACK_TOP - threads.first(outside, addresses)
            where = f"{depth:,} bytes below" if depth > 0 else f"{-depth:,} bytes above"
            message = f"a {size}-byte local {use.value} {where} the top of the stack, which has {self.size:,} bytes"
            threads.report("out-of-bounds", outside, message)
            valid = ~outside if valid is None else valid & ~outside
        starts = (threads.warps[:, None] * LANES + LANE_NUMBERS) * self.size
        return [place(threads, self.data, starts + offsets, valid)]
