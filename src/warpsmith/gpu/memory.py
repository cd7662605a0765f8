"""Device memory that a kernel is given: its first contents, what it became, and the guard zones around it."""

import zlib

import numpy as np
from numpy.typing import NDArray

from warpsmith.gpu.driver import allocate, call
from warpsmith.launch.model import Overrun

Bytes = NDArray[np.uint8]

GUARD_BYTES = 256 * 1024
"""On each side of a buffer. A write farther out than this faults or goes unseen."""


def upload(address: int, data: Bytes) -> None:
    if data.size:
        call("cuMemcpyHtoD", address, data.ctypes.data, data.size)


def download(address: int, size: int) -> Bytes:
    data = np.empty(size, np.uint8)
    if size:
        call("cuMemcpyDtoH", data.ctypes.data, address, size)
    return data


class Region:
    """Memory that can be put back as it was."""

    def __init__(self, address: int, initial: Bytes) -> None:
        self.address = address
        self.initial = initial
        self._spare = 0

    def reset(self) -> None:
        upload(self.address, self.initial)

    def changed(self) -> Bytes | None:
        """The contents, unless they are still the first."""
        contents = download(self.address, self.initial.size)
        return None if np.array_equal(contents, self.initial) else contents

    def restore(self) -> None:
        """As `reset`, but queued and from a copy on the device, which is quick enough to do before every sample."""
        if not self._spare:
            self._spare = allocate(self.initial.size)
            upload(self._spare, self.initial)
        call("cuMemcpyDtoDAsync", self.address, self._spare, self.initial.size, 0)

    def free(self) -> None:
        if self._spare:
            call("cuMemFree", self._spare)


class GuardedBuffer(Region):
    def __init__(self, name: str, initial: Bytes) -> None:
        super().__init__(allocate(initial.size + 2 * GUARD_BYTES) + GUARD_BYTES, initial)
        self.name = name
        # Noise, and different for each buffer: no constant matches it, and nor does a copy from past another's end.
        noise = np.random.default_rng([GUARD_BYTES, zlib.crc32(name.encode())])
        self._guards = [
            Region(self.address + offset, noise.integers(1, 256, GUARD_BYTES, np.uint8))
            for offset in (-GUARD_BYTES, initial.size)
        ]

    def reset(self) -> None:
        super().reset()
        for guard in self._guards:
            guard.reset()

    def overruns(self) -> list[Overrun]:
        found = []
        for guard in self._guards:
            if (contents := guard.changed()) is not None:
                offsets = np.flatnonzero(contents != guard.initial) + (guard.address - self.address)
                found.append(Overrun(self.name, int(offsets[0]), int(offsets[-1])))
        return found

    def free(self) -> None:
        super().free()
        call("cuMemFree", self.address - GUARD_BYTES)
