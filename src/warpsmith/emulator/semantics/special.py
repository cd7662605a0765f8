"""Special registers. Those that tell the time, or where the hardware placed a block, have no true value here."""

from collections.abc import Callable

import numpy as np

from warpsmith.emulator.lanes import LANE_NUMBERS, LANES, Array
from warpsmith.emulator.local import STACK_TOP
from warpsmith.emulator.memory import LOCAL_WINDOW, SHARED_WINDOW
from warpsmith.emulator.operation import Operation, executes
from warpsmith.emulator.threads import Threads, constant

Read = Callable[[Threads], Array]

_OWN_BIT = np.uint32(1) << LANE_NUMBERS
_LOWER_BITS = _OWN_BIT - np.uint32(1)


def _fixed(value: Array) -> Read:
    return lambda threads: value


def _thread_index(axis: int) -> Read:
    def read(threads: Threads) -> Array:
        batch = threads.batch
        sizes = batch.machine.call.block
        numbers = np.arange(batch.warps_a_block * LANES, dtype=np.uint32).reshape(-1, LANES)
        indices = numbers // (1, sizes[0], sizes[0] * sizes[1])[axis] % sizes[axis]
        return indices[threads.warps % batch.warps_a_block]

    return read


def _block_index(axis: int) -> Read:
    return lambda threads: threads.batch.blocks[threads.blocks, axis]


def _rank_in_cluster(threads: Threads) -> Array:
    return (threads.blocks % threads.batch.machine.blocks_a_cluster).astype(np.uint32)


_REGISTERS: dict[str, Read] = {
    **{f"SR_TID.{name}": _thread_index(axis) for axis, name in enumerate("XYZ")},
    **{f"SR_CTAID.{name}": _block_index(axis) for axis, name in enumerate("XYZ")},
    "SRZ": _fixed(constant(0)),
    "SR_LANEID": _fixed(LANE_NUMBERS),
    "SR_EQMASK": _fixed(_OWN_BIT),
    "SR_LTMASK": _fixed(_LOWER_BITS),
    "SR_LEMASK": _fixed(_LOWER_BITS | _OWN_BIT),
    "SR_GTMASK": _fixed(~(_LOWER_BITS | _OWN_BIT)),
    "SR_GEMASK": _fixed(~_LOWER_BITS),
    "SR_SWINLO": _fixed(constant(SHARED_WINDOW)),
    "SR_SWINHI": _fixed(constant(SHARED_WINDOW >> 32)),
    "SR_LWINLO": _fixed(constant(LOCAL_WINDOW)),
    "SR_LWINHI": _fixed(constant(LOCAL_WINDOW >> 32)),
    "SR_LMEMHIOFF": lambda threads: constant(STACK_TOP - threads.batch.machine.stack_bytes),
    "SR_CgaCtaId": _rank_in_cluster,
    # Code uses it to choose between the driver's constants for two sizes of cluster. A launch here has only the first.
    "SR_CgaSize": _fixed(constant(0)),
}


def _name(operation: Operation) -> str:
    source = operation.operands[-1]
    return ".".join((source.name, *source.suffixes))


def _unknown(operation: Operation) -> str | None:
    name = _name(operation)
    pair = operation.results and operation.results[0].atoms[0].width > 1
    return None if name in _REGISTERS and (name == "SRZ" or not pair) else name


@executes("S2R", "S2UR", "CS2R", "CS2UR", modifiers="32 64", suffixes="X Y Z", refuse=_unknown)
def read_special_register(threads: Threads, operation: Operation) -> None:
    target = operation.operands[0]
    for step in range(target.atoms[0].width):
        threads.write(target, _REGISTERS[_name(operation)](threads), step)
