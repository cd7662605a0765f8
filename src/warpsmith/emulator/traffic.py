"""What a warp's request costs: sectors of global memory, and wavefronts through the banks of shared memory."""

from enum import Enum
from functools import lru_cache

import numpy as np

from warpsmith.emulator.lanes import LANES, Array, Flags, unpack
from warpsmith.emulator.threads import Threads

SECTOR_BYTES = 32
BANKS = 32
BANK_BYTES = 4

_REMEMBERED_WARPS = 32
_UNUSED = np.uint32(0xFFFFFFFF)


class Sharing(Enum):
    """Which lanes that ask for the same address are served together."""

    NONE = "none: atomics take turns"
    IN_A_PASS = "those in one pass"
    ACROSS_PASSES = "those too, and pairs that let two passes become one: plain loads"


def count_sectors(threads: Threads, addresses: Array, size: int) -> None:
    sectors = threads.full((addresses >> SECTOR_BYTES.bit_length() - 1).astype(np.uint32))
    if not threads.whole:
        sectors = np.where(threads.lanes, sectors, threads.uniform(sectors))
    if (sectors[:, 1:] < sectors[:, :-1]).any():
        sectors = np.sort(sectors, axis=1)
    each = np.count_nonzero(sectors[:, 1:] != sectors[:, :-1], axis=1) + 1
    ideal = -(np.bitwise_count(threads.enabled).astype(np.int64) * size // -SECTOR_BYTES)
    counts = threads.batch.counts
    counts.sectors += int(each.sum())
    counts.ideal_sectors += int(np.minimum(ideal, each).sum())
    counts.most_sectors = max(counts.most_sectors, int(each.max()))


def count_wavefronts(threads: Threads, offsets: Array, size: int, sharing: Sharing) -> None:
    """Blocks usually make the same requests as each other, and then one block's are worked out for all."""
    offsets, masks, repeats = threads.full(offsets), threads.enabled, 1
    blocks = int(threads.blocks[-1, 0] - threads.blocks[0, 0]) + 1
    if blocks > 1 and not len(offsets) % blocks:
        by_block, block_masks = offsets.reshape(blocks, -1, LANES), masks.reshape(blocks, -1)
        if (block_masks == block_masks[0]).all() and (by_block == by_block[0]).all():
            offsets, masks, repeats = by_block[0], block_masks[0], blocks
    cost = _remembered_cost if len(masks) <= _REMEMBERED_WARPS else _cost
    actual, ideal, ways = cost(offsets.tobytes(), masks.tobytes(), size, sharing)
    counts = threads.batch.counts
    counts.wavefronts += actual * repeats
    counts.ideal_wavefronts += ideal * repeats
    counts.most_ways = max(counts.most_ways, ways)


def _cost(offsets: bytes, masks: bytes, size: int, sharing: Sharing) -> tuple[int, int, int]:
    lanes = unpack(np.frombuffer(masks, np.uint32))
    actual, ideal = wavefronts(np.frombuffer(offsets, np.uint32).reshape(lanes.shape), lanes, size, sharing)
    return int(actual.sum()), int(ideal.sum()), int((-(actual // -np.maximum(ideal, 1))).max())


_remembered_cost = lru_cache(maxsize=512)(_cost)
"""A loop makes the same requests again."""


def wavefronts(offsets: Array, lanes: Flags, size: int, sharing: Sharing) -> tuple[Array, Array]:
    """For each warp: its passes, and how many it would need with no conflict.

    A pass moves 128 bytes, so 64-bit requests are served by half-warps and 128-bit ones by quarters. Two such groups
    share a pass if that brings no conflict, and each lane's neighbour, or each lane's next but one, has its address.
    """
    size = max(size, BANK_BYTES)
    units = np.where(lanes, offsets // np.uint32(size), _UNUSED)
    group = BANKS * BANK_BYTES // size
    passes = _passes(units, group, group, broadcast=sharing is not Sharing.NONE)
    if group < LANES and sharing is Sharing.ACROSS_PASSES:
        partners = (units[:, np.arange(LANES) ^ distance] for distance in (1, 2))
        alike = [
            ((units == other) | ~lanes | (other == _UNUSED)).reshape(len(units), -1, 2 * group) for other in partners
        ]
        merged = np.all(alike, axis=3).any(axis=0) & (_passes(units, 2 * group, group, broadcast=True) == 1)
        passes.reshape(len(units), -1, 2)[merged] = 1, 0
    return passes.sum(axis=1), np.count_nonzero(passes, axis=1)


def _passes(units: Array, group: int, banks: int, *, broadcast: bool) -> Array:
    """For each warp, those of each group of its lanes."""
    ordered = np.sort(units.reshape(-1, group), axis=1)
    distinct = ordered != _UNUSED
    if broadcast:
        distinct[:, 1:] &= ordered[:, 1:] != ordered[:, :-1]
    cells = np.arange(len(ordered))[:, None] * banks + ordered % np.uint32(banks)
    worst = np.bincount(cells[distinct], minlength=len(ordered) * banks).reshape(len(units), -1, banks).max(axis=2)
    return np.asarray(worst)
