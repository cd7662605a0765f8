"""Sorting the bits outside the operands into independent groups, each with a complete table.

Every bit starts as a group of its own. The groups' tables predict the text of any combination; a combination that
nvdisasm reads otherwise shows which groups interact, and they merge.
"""

import graphlib
import itertools
import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from tools.learn.oracle import Inquiry, together
from tools.learn.subject import Marks, Subject, culprits, subsets
from warpsmith.isa.forms import Group
from warpsmith.isa.syntax import numbered, position_of
from warpsmith.isa.words import OPCODE_MASK, bits_of

_NEAR = 3
"""Bits this close may belong to one modifier."""
_ENUMERATED_BITS = 8
_LARGEST_GROUP = 4200
_FEW_SAMPLES = 128
_MOST_SAMPLES = 3000
_MERGING_ROUNDS = 12
_SHRUNK_AT_ONCE = 4


@dataclass
class Modifiers:
    groups: tuple[Group, ...]
    constant: str
    order: tuple[str, ...]
    silent: int


class _Part:
    """A group in the making. A change is a set of bits flipped in the subject's word."""

    def __init__(self, mask: int, changes: Iterable[int], subject: Subject) -> None:
        self.mask = mask
        found = {change: marks for change in changes if (marks := subject.known[change]) is not None}
        base = subject.shape.marks
        self.vocabulary = {mark for marks in set(found.values()) for mark in _differing(base, marks)}
        self.entries = {
            change: tuple(mark for mark in marks if mark in self.vocabulary) for change, marks in found.items()
        }
        self.changes = list(found)


def _differing(first: Marks, second: Marks) -> set[str]:
    ours, theirs = Counter(first), Counter(second)
    if ours == theirs:
        return {a for a, b in zip(first, second, strict=True) if a != b}
    return set((ours - theirs) + (theirs - ours))


class _Partition:
    def __init__(self, subject: Subject, free: int) -> None:
        self.subject = subject
        self.parts = [_Part(bit, (0, bit), subject) for bit in bits_of(free & ~OPCODE_MASK)]
        self._index()

    def _index(self) -> None:
        self.visible = [part for part in self.parts if part.vocabulary]
        self.owners = {mark: index for index, part in enumerate(self.visible) for mark in part.vocabulary}
        self.constant = tuple(mark for mark in self.subject.shape.marks if mark not in self.owners)

    def shares(self, marks: Marks) -> list[Marks]:
        """The marks of each visible part, and last those of none."""
        shares: list[Marks] = [()] * (len(self.visible) + 1)
        for mark in marks:
            shares[self.owners.get(mark, -1)] += (mark,)
        return shares

    def fails(self, changes: list[int]) -> Inquiry[list[bool]]:
        found = yield from self.subject.marks(changes)
        return [
            marks is None
            or self.shares(marks) != [*(part.entries.get(change & part.mask) for part in self.visible), self.constant]
            for change, marks in zip(changes, found, strict=True)
        ]

    def merge(self, links: Iterable[int], *, freeze: bool = False) -> Inquiry[None]:
        """Joins the parts that each mask touches, then those that have a mark in common, until none has.

        A union that is too large to enumerate loses its smallest part, whose bits stay as they are in the subject.
        """
        while True:
            clusters = [[part] for part in self.parts]
            for link in (*links, *self._overlaps()):
                touched = [cluster for cluster in clusters if any(part.mask & link for part in cluster)]
                clusters = [cluster for cluster in clusters if cluster not in touched]
                clusters += [[part for cluster in touched for part in cluster]] if touched else []
            if len(clusters) == len(self.parts):
                return
            plans = [self._plan(cluster, freeze) for cluster in clusters if len(cluster) > 1]
            yield from self.subject.marks([change for _, changes in plans for change in changes])
            self.parts = [cluster[0] for cluster in clusters if len(cluster) == 1]
            self.parts += [_Part(mask, changes, self.subject) for mask, changes in plans]
            self.parts.sort(key=lambda part: part.mask & -part.mask)
            self._index()
            links = ()

    def _overlaps(self) -> Iterator[int]:
        for first, second in itertools.combinations(self.visible, 2):
            if not first.vocabulary.isdisjoint(second.vocabulary):
                yield first.mask | second.mask

    @staticmethod
    def _plan(cluster: list[_Part], freeze: bool) -> tuple[int, list[int]]:
        kept = sorted(cluster, key=lambda part: (bool(part.vocabulary), len(part.changes)))[int(freeze) :]
        while math.prod(len(part.changes) for part in kept) > _LARGEST_GROUP:
            del kept[0]
        mask = sum(part.mask for part in kept)
        if mask.bit_count() <= _ENUMERATED_BITS:
            return mask, subsets(mask)
        return mask, [sum(changes) for changes in itertools.product(*(part.changes for part in kept))]

    def first_links(self) -> Inquiry[list[int]]:
        """Pairs of bits that interact. They also reach values of a modifier that are illegal after a single flip."""
        shown = sum(part.mask for part in self.visible)
        stuck = sum(part.mask for part in self.parts if len(part.changes) == 1)
        illegal = sum(bit for bit in bits_of(stuck) if bit in self.subject.illegal)
        pairs = []
        for first, second in itertools.combinations(self.parts, 2):
            for low, high in map(sorted, itertools.product(bits_of(first.mask), bits_of(second.mask))):
                pair, near = low | high, high <= low << _NEAR
                if (pair & shown and (near or pair & illegal)) or (near and pair & illegal == pair):
                    pairs.append(pair)
        failed = yield from self.fails(pairs)
        known = self.subject.known
        return [
            pair
            for pair, wrong in zip(pairs, failed, strict=True)
            if wrong and (known[pair] is not None or all(known[bit] is not None for bit in bits_of(pair)))
        ]

    def samples(self, most: int) -> list[int]:
        """Every combination if there are few. Else each value of the largest group meets each value of the others."""
        chance = self.subject.chance
        tables = sorted((part.changes for part in self.visible), key=len, reverse=True)
        if math.prod(map(len, tables)) <= _FEW_SAMPLES:
            shown = [sum(changes) for changes in itertools.product(*tables)]
        else:
            shown = [sum(map(chance.choice, tables)) for _ in range(_FEW_SAMPLES)]
            for change in tables[0] if len(tables) > 1 else ():
                others = [chance.sample(table, len(table)) for table in tables[1:]]
                shown += [change + sum(own[i % len(own)] for own in others) for i in range(len(others[0]))]
        shown = chance.sample(shown, min(most, len(shown)))
        silent = self.silent()
        # Flipping them all finds any one that matters only beside some modifier; at random finds those that cancel out.
        flipped = [change | silent for change in shown[: _FEW_SAMPLES // 2]]
        noisy = [chance.choice(shown) | chance.getrandbits(128) & silent for _ in range(_FEW_SAMPLES // 8)]
        return shown + flipped + noisy

    def signature(self) -> frozenset[int]:
        return frozenset(part.mask for part in self.visible if part.mask.bit_count() > 1)

    def is_silent(self, part: _Part) -> bool:
        return not part.vocabulary and len(part.changes) == 1 << part.mask.bit_count()

    def silent(self) -> int:
        return sum(part.mask for part in self.parts if self.is_silent(part))

    def order(self) -> tuple[str, ...]:
        """One order of all marks that agrees with every text seen. Raises `CycleError` if there is none."""
        edges: dict[tuple[int, int, int], set[tuple[str, str]]] = {}
        varying = sum(part.mask for part in self.visible)
        for marks in {marks for change, marks in self.subject.known.items() if marks and not change & ~varying}:
            names = [iter(numbered(share)) for share in self.shares(marks)]
            row = [(position_of(mark), owner := self.owners.get(mark, -1), next(names[owner])) for mark in marks]
            for (position, owner, name), (other_position, other, other_name) in itertools.combinations(row, 2):
                if position == other_position:
                    edges.setdefault((position, owner, other), set()).add((name, other_name))
        tables = [*({*part.entries.values()} for part in self.visible), {self.constant}]
        nodes = [sorted({name for entry in entries for name in numbered(entry)}) for entries in tables]
        sorter: graphlib.TopologicalSorter[str] = graphlib.TopologicalSorter()
        for (position, owner, other), pairs in sorted(edges.items()):
            if owner != other and (position, other, owner) not in edges:
                # One group always came first, so it also does for the pairs of values that no sample held.
                joint = f"{position} {owner} {other}"
                sorter.add(joint, *(name for name in nodes[owner] if position_of(name) == position))
                pairs = {(joint, name) for name in nodes[other] if position_of(name) == position}
            for before, after in sorted(pairs):
                sorter.add(after, before)
        return tuple(name for name in sorter.static_order() if "#" in name)


def learn_modifiers(subject: Subject, free: int, proven: list[frozenset[int]]) -> Inquiry[Modifiers]:
    """`free` masks the bits that belong to no operand; `subject.known` holds the single flip of each.

    `proven` lists the groupings that other forms of this opcode came to. The same one needs fewer samples here.
    """
    partition = _Partition(subject, free)
    visible = sum(part.mask for part in partition.visible)
    yield from partition.merge([mask for mask in (proven[0] if proven else ()) if mask & visible and not mask & ~free])
    yield from partition.merge((yield from partition.first_links()))
    for rounds in itertools.count():
        thorough = partition.signature() not in proven
        samples = partition.samples(_FEW_SAMPLES)
        failed = yield from partition.fails(samples)
        if thorough and not any(failed):
            samples = partition.samples(_MOST_SAMPLES)
            failed = yield from partition.fails(samples)
        wrong = sorted((change for change, fails in zip(samples, failed, strict=True) if fails), key=int.bit_count)
        if wrong:
            spread = wrong[:: -(-len(wrong) // _SHRUNK_AT_ONCE)]
            pieces = [[change & part.mask for part in partition.parts if change & part.mask] for change in spread]
            links = [sum(found) for found in (yield from together(culprits(own, partition.fails) for own in pieces))]
        else:
            try:
                order = partition.order()
                break
            except graphlib.CycleError as cycle:
                owners = {partition.owners.get(name.rpartition("#")[0]) for name in cycle.args[1]}
                links = [sum(partition.visible[owner].mask for owner in owners if owner is not None)]
        before = len(partition.parts)
        yield from partition.merge(links, freeze=rounds >= _MERGING_ROUNDS)
        if len(partition.parts) == before:
            raise RuntimeError(f"no merge explains the marks of {subject.shape} at {subject.word:#x}: {links}")
    proven.append(partition.signature())
    groups = tuple(
        Group(part.mask, dict(sorted((subject.word & part.mask ^ c, " ".join(e)) for c, e in part.entries.items())))
        for part in partition.visible
    )
    return Modifiers(groups, " ".join(partition.constant), order, partition.silent())
