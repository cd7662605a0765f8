"""Where a function's instructions went in an edit."""

from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence

from warpsmith.isa import WORD_BYTES


class Placement:
    """Maps the offsets of a function before an edit to those after it."""

    def __init__(self, origins: Sequence[int | None], old_size: int, entries: Mapping[int, int]) -> None:
        """`origins` has each new instruction's old position, if any. `entries` maps the offsets of symbols."""
        self.origins = origins
        self.old_size = old_size
        self.size = len(origins) * WORD_BYTES
        self._entries = {**entries, 0: 0, old_size: self.size}
        self._starts = sorted(self._entries.values())
        self._old, self._new = _in_order(origins)

    def offset(self, old: int) -> int:
        """The place between instructions that matches an old one. An instruction that was moved away is no guide."""
        if old in self._entries:
            return self._entries[old]
        if old > self.old_size:
            return old + self.size - self.old_size
        at = bisect_left(self._old, old // WORD_BYTES)
        return self._new[at] * WORD_BYTES + old % WORD_BYTES if at < len(self._new) else self.size

    def end(self, old_start: int, old_end: int) -> int:
        """The end of a range. One that ran up to the next subroutine still does, whichever that now is."""
        start = self.offset(old_start)
        if old_start == 0 and old_end == self.old_size:
            return self.size
        if old_start < old_end and old_end in self._entries and start < self.size:
            return self._starts[bisect_right(self._starts, start)]
        return max(start, self.offset(old_end))


def _in_order(origins: Sequence[int | None]) -> tuple[list[int], list[int]]:
    """The old and new positions of the largest set of instructions that kept their order."""
    tails: list[int] = []
    last: list[int] = []
    previous = [-1] * len(origins)
    for position, origin in enumerate(origins):
        if origin is None:
            continue
        length = bisect_left(tails, origin)
        if length < len(tails) and tails[length] == origin:
            continue
        previous[position] = last[length - 1] if length else -1
        tails[length : length + 1] = [origin]
        last[length : length + 1] = [position]
    kept, position = [], last[-1] if last else -1
    while position >= 0:
        kept.append(position)
        position = previous[position]
    kept.reverse()
    return [origins[position] or 0 for position in kept], kept
