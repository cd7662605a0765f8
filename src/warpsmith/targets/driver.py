"""What the driver puts in constant bank 0 ahead of a kernel's parameters. Read off the code that ptxas makes."""

from dataclasses import dataclass

from warpsmith.targets.architectures import Architecture


@dataclass(frozen=True, slots=True)
class DriverConstants:
    """The offset of each."""

    block: int
    grid: int
    stack_pointer: int
    dynamic_shared_bytes: int
    descriptor: int | None
    """For global memory. It carries a cache policy, and no part of the address."""
    shared_window: int | None
    local_window: int


_TURING = DriverConstants(0x0, 0xC, 0x28, 0x2C, None, 0x18, 0x20)
_AMPERE = DriverConstants(0x0, 0xC, 0x28, 0x2C, 0x118, 0x18, 0x20)
_HOPPER = DriverConstants(0x0, 0xC, 0x28, 0x2C, 0x208, 0x18, 0x20)
_BLACKWELL = DriverConstants(0x360, 0x370, 0x37C, 0x2AC, 0x358, None, 0x2F8)
_BY_GENERATION = {"Turing": _TURING, "Ampere": _AMPERE, "Ada": _AMPERE, "Hopper": _HOPPER, "Blackwell": _BLACKWELL}


def driver_constants(architecture: Architecture) -> DriverConstants:
    return _BY_GENERATION[architecture.generation]
