"""Moves of 8-by-8 tiles of 16-bit elements: ldmatrix, stmatrix and movmatrix."""

from functools import partial

import numpy as np

from warpsmith.emulator.access import Place, Use, among, load, store
from warpsmith.emulator.fragments import TILE_ROWS, require_whole_warps, tile_of, words_of
from warpsmith.emulator.lanes import LANE_NUMBERS, Array
from warpsmith.emulator.operation import Operation, executes
from warpsmith.emulator.spaces import ADDRESS_SUFFIXES
from warpsmith.emulator.threads import Threads
from warpsmith.emulator.traffic import Sharing

_ROW_BYTES = 16
_MODIFIERS = "16 M88 MT88 2 4"


def _count(operation: Operation) -> int:
    return int(operation.choice("2 4", "1"))


def _oriented(tile: Array, operation: Operation) -> Array:
    return tile.swapaxes(1, 2) if operation.has("MT88") else tile


def _rows(threads: Threads, operation: Operation, use: Use) -> list[Place]:
    """Each eight lanes, from the first, give the addresses of one tile's rows."""
    require_whole_warps(threads, operation.opcode)
    find = partial(threads.batch.shared.locate_own, size=_ROW_BYTES, use=use, sharing=Sharing.IN_A_PASS)
    addresses = threads.offset(operation.sources[0].atoms)
    return among(threads, np.less(LANE_NUMBERS, TILE_ROWS * _count(operation)), addresses, find)


@executes("LDSM", modifiers=_MODIFIERS, suffixes=ADDRESS_SUFFIXES)
def load_tiles(threads: Threads, operation: Operation) -> None:
    words = load(threads, _rows(threads, operation, Use.LOAD), _ROW_BYTES)
    rows = np.stack([threads.full(word) for word in words], axis=-1).view(np.uint16)
    for step in range(_count(operation)):
        tile = rows[:, step * TILE_ROWS : (step + 1) * TILE_ROWS]
        threads.write(operation.results[0], words_of(_oriented(tile, operation))[..., 0], step)


@executes("STSM", modifiers=_MODIFIERS, suffixes=ADDRESS_SUFFIXES)
def store_tiles(threads: Threads, operation: Operation) -> None:
    rows = np.zeros((*threads.shape, TILE_ROWS), np.uint16)
    for step in range(_count(operation)):
        tile = tile_of(threads, threads.u32(operation.sources[1], step), "u2")
        rows[:, step * TILE_ROWS : (step + 1) * TILE_ROWS] = _oriented(tile, operation)
    store(threads, _rows(threads, operation, Use.STORE), _ROW_BYTES, list(np.moveaxis(rows.view(np.uint32), -1, 0)))


@executes("MOVM", modifiers="16 MT88")
def transpose_tile(threads: Threads, operation: Operation) -> None:
    require_whole_warps(threads, operation.opcode)
    tile = tile_of(threads, threads.u32(operation.sources[0]), "u2")
    threads.write(operation.results[0], words_of(_oriented(tile, operation))[..., 0])
