"""The emulator's arrays have a row for each warp and a column for each lane. A set of lanes is a 32-bit mask a warp."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

LANES = 32
ALL_LANES = 0xFFFFFFFF

Array = NDArray[Any]
Masks = NDArray[np.uint32]
Flags = NDArray[np.bool_]

LANE_NUMBERS = np.arange(LANES, dtype=np.uint32)[None]


def unpack(masks: Masks) -> Flags:
    bits = np.unpackbits(np.ascontiguousarray(masks).view(np.uint8), bitorder="little")
    return bits.view(np.bool_).reshape(-1, LANES)


def pack(flags: Flags) -> Masks:
    """A single column stands for all lanes."""
    if flags.shape[1] == 1:
        return flags[:, 0] * np.uint32(ALL_LANES)
    return np.packbits(flags.reshape(-1), bitorder="little").view(np.uint32)


def first_lane(masks: Masks) -> tuple[int, int]:
    """The row and the lane of the first one in a set that is not empty."""
    row = int(np.flatnonzero(masks)[0])
    mask = int(masks[row])
    return row, (mask & -mask).bit_length() - 1
