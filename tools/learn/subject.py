"""The word that a form is learned from, and probes around it."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from tools.learn.oracle import Inquiry, Reading
from warpsmith.isa.syntax import Shape
from warpsmith.isa.words import bits_of

Marks = tuple[str, ...]


@dataclass
class Subject:
    word: int
    shape: Shape
    atoms: list[str]
    """A code address is given as a distance, so that it is the same wherever the probe lay."""
    offer: Callable[[int, Reading], None]
    """Takes a legal word that lies outside this form, as the seed of another."""
    chance: random.Random
    relative: list[int] = field(default_factory=list)
    """Which atoms are code addresses."""
    illegal: set[int] = field(default_factory=set)
    known: dict[int, Marks | None] = field(default_factory=dict)
    """What `marks` found for each change."""

    def atoms_in(self, reading: Reading | None) -> list[str] | None:
        """The reading's atoms, if it has the subject's layout."""
        if reading is None or reading.shape[:4] != self.shape[:4]:
            return None
        if not self.relative:
            return reading.atoms
        return [
            hex(int(atom, 16) - reading.address) if index in self.relative and "x" in atom else atom
            for index, atom in enumerate(reading.atoms)
        ]

    def note(self, change: int, reading: Reading | None) -> None:
        if reading is None:
            self.known[change] = None
            self.illegal.add(change)
        elif self.atoms_in(reading) == self.atoms:
            self.known[change] = reading.shape.marks
        else:
            self.known[change] = None
            self.offer(self.word ^ change, reading)

    def marks(self, changes: Sequence[int]) -> Inquiry[list[Marks | None]]:
        """The marks after flipping each set of bits; `None` if that is illegal, or changes more than marks."""
        new = [change for change in dict.fromkeys(changes) if change not in self.known]
        if new:
            readings = yield [self.word ^ change for change in new]
            for change, reading in zip(new, readings, strict=True):
                self.note(change, reading)
        return [self.known[change] for change in changes]


def subsets(mask: int) -> list[int]:
    """Every value of the masked bits."""
    values = [0]
    for bit in bits_of(mask):
        values += [value | bit for value in values]
    return values


def culprits(parts: Sequence[int], fails: Callable[[list[int]], Inquiry[list[bool]]]) -> Inquiry[list[int]]:
    """All the parts together make a change that fails. Finds a few of them that fail by themselves.

    The shortest failing prefix ends in a culprit. With that one kept, the search repeats over the parts before it.
    """
    found: list[int] = []
    while parts:
        failed = yield from fails([sum(found) + sum(parts[:length]) for length in range(len(parts) + 1)])
        length = failed.index(True) if True in failed else len(parts)
        if not length:
            break
        found.append(parts[length - 1])
        parts = parts[: length - 1]
    return found
