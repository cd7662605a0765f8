"""What the driver puts in constant bank 0 ahead of a kernel's parameters. Read off the code that ptxas makes."""

from collections.abc import Mapping

from warpsmith.targets.architectures import Architecture

_TURING = {
    "block": 0x0,
    "grid": 0xC,
    "shared_window": 0x18,
    "local_window": 0x20,
    "stack_pointer": 0x28,
    "dynamic_shared_bytes": 0x2C,
    "driver_bank_address": 0x40,
    "user_bank_address": 0x50,
    "grid_workspace": 0x8C,
}
_AMPERE = _TURING | {"descriptor": 0x118}
_HOPPER = {
    "block": 0x0,
    "grid": 0xC,
    "local_window": 0x20,
    "stack_pointer": 0x28,
    "dynamic_shared_bytes": 0x2C,
    "grid_workspace": 0x44,
    "user_bank_address": 0xD0,
    "has_clusters": 0x140,
    "cluster": 0x144,
    "cluster_reciprocals": 0x150,
    "clusters": 0x15C,
    "blocks_a_cluster": 0x188,
    "parameter_address": 0x198,
    "descriptor": 0x208,
}
_BLACKWELL = {
    "user_bank_address": 0x120,
    "grid_workspace": 0x254,
    "cluster": 0x2A0,
    "dynamic_shared_bytes": 0x2AC,
    "cluster_reciprocals": 0x2B0,
    "clusters": 0x2C0,
    "blocks_a_cluster": 0x2CC,
    "local_window": 0x2F8,
    "parameter_address": 0x348,
    "descriptor": 0x358,
    "block": 0x360,
    "has_clusters": 0x36C,
    "grid": 0x370,
    "stack_pointer": 0x37C,
}
_BY_GENERATION = {"Turing": _TURING, "Ampere": _AMPERE, "Ada": _AMPERE, "Hopper": _HOPPER, "Blackwell": _BLACKWELL}

USER_BANK = 3
"""Where `__constant__` variables are."""


def driver_constants(architecture: Architecture) -> Mapping[str, int]:
    """The offset of each. The descriptor of global memory carries a cache policy, and no part of the address."""
    return _BY_GENERATION[architecture.generation]
