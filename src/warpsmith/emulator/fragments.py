"""Matrices that a warp holds in its registers.

A tile has eight rows. Each row lies in four neighbouring lanes, each with one register's worth of its elements.
"""

from collections.abc import Sequence

import numpy as np

from warpsmith.emulator.lanes import LANES, Array
from warpsmith.emulator.records import UnsupportedError
from warpsmith.emulator.threads import Threads

TILE_ROWS = 8


def require_whole_warps(threads: Threads, opcode: str) -> None:
    """What the GPU does otherwise is not defined."""
    if not threads.whole and (threads.enabled != threads.batch.alive[threads.rows]).any():
        raise UnsupportedError(f"{opcode} in a warp that has diverged")


def tile_of(threads: Threads, register: Array, dtype: str) -> Array:
    """Indexed by warp, row and column."""
    return np.ascontiguousarray(threads.full(register)).view(dtype).reshape(threads.shape[0], TILE_ROWS, -1)


def words_of(tile: Array) -> Array:
    """Indexed by warp, lane and register."""
    return np.ascontiguousarray(tile).reshape(len(tile), LANES, -1).view(np.uint32)


def matrix_of(tiles: Sequence[Array], rows: int) -> Array:
    """The tiles go down first, then across."""
    down = rows // TILE_ROWS
    return np.block([list(tiles[row::down]) for row in range(down)])
