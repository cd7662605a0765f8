"""What a warp's request costs: sectors of global memory, and wavefronts through the banks of shared memory."""

import numpy as np

from warpsmith.emulator.lanes import LANES, Array, Flags
from warpsmith.emulator.records import Counts
from warpsmith.emulator.threads import Threads

SECTOR_BYTES = 32
BANKS = 32
BANK_BYTES = 4

_UNUSED = np.uint32(0xFFFFFFFF)


def count_sectors(threads: Threads, addresses: Array, size: int) -> None:
    sectors = threads.full((addresses // np.uint64(SECTOR_BYTES)).astype(np.uint32))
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


def count_wavefronts(threads: Threads, offsets: Array, size: int, *, pairs_merge: bool = True) -> None:
    """Blocks usually make the same requests as each other, and then one block's are worked out for all."""
    offsets, lanes, repeats = threads.full(offsets), threads.lanes, 1
    blocks = int(threads.blocks[-1, 0] - threads.blocks[0, 0]) + 1
    if blocks > 1 and not len(offsets) % blocks:
        by_block, masks = offsets.reshape(blocks, -1, LANES), threads.enabled.reshape(blocks, -1)
        if (masks == masks[0]).all() and (by_block == by_block[0]).all():
            offsets, lanes, repeats = by_block[0], lanes[: masks.shape[1]], blocks
    _add(threads.batch.counts, *wavefronts(offsets, lanes, size, pairs_merge=pairs_merge), repeats)


def _add(counts: Counts, actual: Array, ideal: Array, repeats: int) -> None:
    counts.wavefronts += int(actual.sum()) * repeats
    counts.ideal_wavefronts += int(ideal.sum()) * repeats
    counts.most_ways = max(counts.most_ways, int((-(actual // -np.maximum(ideal, 1))).max()))


def wavefronts(offsets: Array, lanes: Flags, size: int, *, pairs_merge: bool) -> tuple[Array, Array]:
    """For each warp: its passes, and how many it would need with no conflict.

    A pass moves 128 bytes, so 64-bit requests are served by half-warps and 128-bit ones by quarters. Twice as many lanes
    are served together if each lane's neighbour, or each lane's next but one, asks for the same address.
    """
    size = max(size, BANK_BYTES)
    units = np.where(lanes, offsets // np.uint32(size), _UNUSED)
    group = BANKS * BANK_BYTES // size
    actual, ideal = _passes(units, group, group)
    if group < LANES and pairs_merge:
        partners = (units[:, np.arange(LANES) ^ distance] for distance in (1, 2))
        merged = np.any([((units == other) | ~lanes | (other == _UNUSED)).all(axis=1) for other in partners], axis=0)
        if merged.any():
            actual[merged], ideal[merged] = _passes(units[merged], 2 * group, group)
    return actual, ideal


def _passes(units: Array, group: int, banks: int) -> tuple[Array, Array]:
    ordered = np.sort(units.reshape(-1, group), axis=1)
    distinct = ordered != _UNUSED
    distinct[:, 1:] &= ordered[:, 1:] != ordered[:, :-1]
    cells = np.arange(len(ordered))[:, None] * banks + ordered % np.uint32(banks)
    worst = np.bincount(cells[distinct], minlength=len(ordered) * banks).reshape(len(units), -1, banks).max(axis=2)
    return worst.sum(axis=1), np.count_nonzero(worst, axis=1)
