"""Spaces, named by the letter that ends an opcode: G, S or L, or none for a generic address."""

from warpsmith.emulator.access import Place, Use
from warpsmith.emulator.lanes import Array
from warpsmith.emulator.memory import locate_generic
from warpsmith.emulator.threads import Threads
from warpsmith.isa.operands import Operand

HINTS = (
    "E U EF EL LU EU NA EFL2 ENL2 ELL2 RML2 LTC64B LTC128B LTC256B "
    "CONSTANT STRONG WEAK MMIO PRIVATE CTA SM GPU SYS VC ORDERED"
)
"""They steer caches and ordering. The emulator's memory is sequentially consistent, so they change nothing."""
ADDRESS_SUFFIXES = "64 U32 X4 X8 X16"


def address_in(threads: Threads, space: str, operand: Operand) -> Array:
    """Shared and local addresses have 32 bits."""
    if space in ("S", "L"):
        return threads.offset(operand.atoms[operand.layout.startswith("desc[") :])
    return threads.address(operand)


def locate(threads: Threads, addresses: Array, space: str, size: int, use: Use) -> list[Place]:
    batch = threads.batch
    if space == "S":
        return batch.shared.locate_own(threads, addresses, size, use)
    if space == "L":
        return batch.local.locate(threads, addresses, size, use)
    return (batch.machine.memory.locate if space == "G" else locate_generic)(threads, addresses, size, use)
