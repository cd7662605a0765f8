"""The constant banks."""

import struct
from collections.abc import Mapping
from math import prod

import numpy as np

from warpsmith.emulator.access import WORD, Use, aligned, load, place
from warpsmith.emulator.lanes import Array
from warpsmith.emulator.local import STACK_TOP
from warpsmith.emulator.memory import LOCAL_WINDOW, SHARED_WINDOW, GlobalMemory, Region
from warpsmith.emulator.records import UnsupportedError
from warpsmith.emulator.threads import Threads, constant
from warpsmith.launch.model import Call
from warpsmith.targets import Architecture
from warpsmith.targets.driver import USER_BANK, driver_constants

_WORKSPACE_BYTES = 8
"""For the barrier of a cooperative launch: a size, and the count of arrivals."""


def _driver_values(call: Call, banks: Mapping[int, Region], parameter_base: int, workspace: int) -> dict[str, bytes]:
    cluster = call.cluster or (1, 1, 1)
    # Code divides by multiplying and truncating, so a reciprocal must not be rounded down.
    nearest = 1 / np.array(cluster, np.float32)
    reciprocals = np.where(nearest * np.array(cluster, np.float64) < 1, np.nextafter(nearest, np.float32(2)), nearest)
    return {
        "block": struct.pack("<3I", *call.block),
        "grid": struct.pack("<3I", *call.grid),
        "stack_pointer": struct.pack("<I", STACK_TOP),
        "dynamic_shared_bytes": struct.pack("<I", call.shared),
        "descriptor": bytes(8),
        "shared_window": struct.pack("<Q", SHARED_WINDOW),
        "local_window": struct.pack("<Q", LOCAL_WINDOW),
        "driver_bank_address": struct.pack("<Q", banks[0].start),
        "parameter_address": struct.pack("<Q", banks[0].start + parameter_base),
        "user_bank_address": struct.pack("<Q", banks[USER_BANK].start if USER_BANK in banks else 0),
        "grid_workspace": struct.pack("<2I", *divmod(workspace, 1 << 32)),
        "has_clusters": struct.pack("<I", call.cluster is not None),
        "cluster": struct.pack("<3I", *cluster),
        "cluster_reciprocals": reciprocals.tobytes(),
        "clusters": struct.pack("<3I", *(blocks // size for blocks, size in zip(call.grid, cluster, strict=True))),
        "blocks_a_cluster": struct.pack("<I", prod(cluster)),
    }


class ConstantBanks:
    def __init__(
        self, banks: dict[int, Region], call: Call, parameters: bytes, architecture: Architecture, memory: GlobalMemory
    ) -> None:
        """Bank 0 gets the parameters, and what the driver would put ahead of them."""
        self._base = architecture.parameter_base
        first = np.zeros(max(self._base + len(parameters), len(banks[0].data) if 0 in banks else 0), np.uint8)
        first[self._base : self._base + len(parameters)] = np.frombuffer(parameters, np.uint8)
        self._known = np.arange(len(first)) >= self._base
        banks = banks | {0: memory.allocate("constant bank 0", first)}
        self.banks = {number: region.data for number, region in banks.items()}
        self._words: dict[tuple[int, int], Array] = {}
        workspace = 0
        if call.cooperative:
            workspace = memory.allocate("the grid's barrier", np.zeros(_WORKSPACE_BYTES, np.uint8)).start
        values = _driver_values(call, banks, self._base, workspace)
        for name, offset in driver_constants(architecture).items():
            first[offset : offset + len(values[name])] = np.frombuffer(values[name], np.uint8)
            self._known[offset : offset + len(values[name])] = True

    def word(self, threads: Threads, bank: int, offset: int) -> Array:
        """`load`, for the usual operand that has no register."""
        if (bank, offset) in self._words:
            return self._words[bank, offset]
        value = self.load(threads, bank, constant(offset), WORD)
        if 0 <= offset <= len(self.banks.get(bank, ())) - WORD:
            self._words[bank, offset] = value
        return value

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
        for offset in np.unique(found.offsets[found.offsets < self._base]).tolist() if bank == 0 else ():
            self._check_known(bank, offset, size)
        return load(threads, [found], size)[0]

    def _check_known(self, bank: int, offset: int, size: int) -> None:
        if bank == 0 and offset < self._base and not self._known[offset : offset + size].all():
            raise UnsupportedError(f"the value that the driver keeps in c[0x0][{offset:#x}]")
