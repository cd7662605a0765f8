"""The constant banks."""

import struct

import numpy as np

from warpsmith.emulator.access import Use, aligned, load, place
from warpsmith.emulator.lanes import Array
from warpsmith.emulator.local import STACK_TOP
from warpsmith.emulator.memory import LOCAL_WINDOW, SHARED_WINDOW
from warpsmith.emulator.records import UnsupportedError
from warpsmith.emulator.threads import Threads, constant
from warpsmith.launch.model import Call
from warpsmith.targets import Architecture
from warpsmith.targets.driver import driver_constants


class ConstantBanks:
    def __init__(self, banks: dict[int, Array], call: Call, parameters: bytes, architecture: Architecture) -> None:
        """Bank 0 gets the parameters, and what the driver would put ahead of them."""
        self._base, at = architecture.parameter_base, driver_constants(architecture)
        first = np.zeros(max(self._base + len(parameters), len(banks.get(0, ()))), np.uint8)
        self._known = np.arange(len(first)) >= self._base
        self.banks = banks | {0: first}
        for offset, content in (
            (at.block, struct.pack("<3I", *call.block)),
            (at.grid, struct.pack("<3I", *call.grid)),
            (at.stack_pointer, struct.pack("<I", STACK_TOP)),
            (at.dynamic_shared_bytes, struct.pack("<I", call.shared)),
            (at.descriptor, bytes(8)),
            (at.shared_window, struct.pack("<Q", SHARED_WINDOW)),
            (at.local_window, struct.pack("<Q", LOCAL_WINDOW)),
            (self._base, parameters),
        ):
            if offset is not None:
                first[offset : offset + len(content)] = np.frombuffer(content, np.uint8)
                self._known[offset : offset + len(content)] = True

    def load(self, threads: Threads, bank: int, offsets: Array, size: int) -> Array:
        """Up to 4 bytes, zero-extended."""
        data = self.banks.get(bank, np.zeros(0, np.uint8))
        if offsets.size == 1 and (offset := int(offsets[0, 0])) + size <= len(data) and not offset % size:
            self._check_known(bank, offset, size)
            return constant(int.from_bytes(data[offset : offset + size].tobytes(), "little"))
        valid, inside = aligned(threads, offsets, size, Use.LOAD, "constant"), offsets < max(len(data) - size + 1, 0)
        if (~inside & threads.lanes).any():
            where = (
                f"at byte {threads.first(~inside, offsets):,} of constant bank {bank}, which has {len(data):,} bytes"
            )
            threads.report("out-of-bounds", ~inside, f"a {size}-byte load {where}")
        found = place(threads, data, offsets, inside if valid is None else inside & valid)
        for offset in np.unique(found.offsets[found.offsets < self._base]).tolist():
            self._check_known(bank, offset, size)
        return load(threads, [found], size)[0]

    def _check_known(self, bank: int, offset: int, size: int) -> None:
        if bank == 0 and offset < self._base and not self._known[offset : offset + size].all():
            raise UnsupportedError(f"the value that the driver keeps in c[0x0][{offset:#x}]")
