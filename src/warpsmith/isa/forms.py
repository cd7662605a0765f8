"""A form: one opcode with one layout of operands, and all the modifiers that it takes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from warpsmith.isa.control import HOLD_BIT, MAX_STALL, NO_SCOREBOARD, READ_SHIFT, SCOREBOARDS, STALL_SHIFT, WRITE_SHIFT
from warpsmith.isa.fields import RELATIVE, Field
from warpsmith.isa.syntax import numbered, position_of
from warpsmith.isa.words import REUSE_MASK, REUSE_SHIFT

PACES = 32
"""A pace is the stall count and the yield bit together."""
REUSE_VALUES = 16


@dataclass(eq=False)
class Group:
    """Bits that together choose some marks, whatever the other groups hold. A value with no entry is illegal."""

    mask: int
    entries: dict[int, str]
    """The marks of each value, joined by spaces. Of values that print alike, the compiler's own comes first."""

    @cached_property
    def values(self) -> dict[str, int]:
        return {marks.upper(): value for value, marks in reversed(self.entries.items())}

    @cached_property
    def vocabulary(self) -> list[str]:
        return list(dict.fromkeys(" ".join(self.entries.values()).split()))


class Role(NamedTuple):
    """Which registers an operand reads and writes; see `registers.Access`."""

    mask: int
    """The bits that this depends on: modifiers such as `.128`, or a number such as a texture's channel mask."""
    accesses: dict[int, tuple[int, int]]


@dataclass(eq=False)
class Form:
    mnemonic: str
    layout: str
    mask: int
    """The bits that are the same in every word of the form."""
    bits: int
    fields: tuple[Field, ...]
    """One for each atom of the layout."""
    groups: tuple[Group, ...] = ()
    marks: str = ""
    """The marks that no group varies."""
    order: tuple[str, ...] = ()
    """The order in which nvdisasm prints marks of different groups, as `syntax.numbered` names them."""
    guard: str = ""
    """The register file of the guard; empty if the form takes none."""
    silent: int = 0
    """The bits that nvdisasm's text does not show."""
    usual: int = 0
    """What the compiler puts in the silent bits."""
    exceptions: dict[int, int] = field(default_factory=dict)
    """Where the compiler's silent bits depend on the modifiers: the groups' bits, and the silent bits for them."""
    descriptor: Field | None = None
    """A uniform register that lies in the silent bits: the memory descriptor of sm_80 to sm_89."""
    forbidden: tuple[tuple[int, int], ...] = ()
    """Each is a mask and a value that put a word outside the form."""
    paces: int = 0
    """A bit for each legal pace."""
    flags_with_yield: int = 0
    """A bit for each value of the reuse flags that is legal beside a yield; then the same with a stall of 0.

    nvdisasm prints no flag there. An instruction that reuses nothing, such as DEPBAR, takes them only there.
    """
    signals_read: bool = True
    signals_write: bool = True
    seen: int = 0
    """How many distinct words of compiled code had this form."""
    roles: tuple[Role, ...] = ()
    """One for each field, then one for the descriptor."""

    @cached_property
    def field_mask(self) -> int:
        mask = self.descriptor.mask if self.descriptor else 0
        for each in self.fields:
            mask |= each.mask
        return mask

    @cached_property
    def sizing(self) -> list[int]:
        """The fields whose values set the width of another operand."""
        return [index for index, each in enumerate(self.fields) if any(role.mask & each.mask for role in self.roles)]

    @cached_property
    def relative(self) -> bool:
        return any(each.kind == RELATIVE for each in self.fields)

    @cached_property
    def _owners(self) -> dict[str, int]:
        return {mark.upper(): index for index, group in enumerate(self.groups) for mark in group.vocabulary}

    @cached_property
    def _ranks(self) -> dict[str, int]:
        return {name: rank for rank, name in enumerate(self.order)}

    def forbids(self, word: int) -> bool:
        return any(word & mask == value for mask, value in self.forbidden)

    def holds(self, word: int) -> bool:
        return (
            word & self.mask == self.bits
            and all(word & group.mask in group.entries for group in self.groups)
            and not self.forbids(word)
        )

    def marks_of(self, word: int) -> list[str]:
        """The marks of a word that the form holds, in the order of the text."""
        entries = [self.marks, *(group.entries[word & group.mask] for group in self.groups)]
        names = [name for entry in entries if entry for name in numbered(entry.split())]
        names.sort(key=lambda name: (position_of(name), self._ranks.get(name, 0)))
        return [name.rpartition("#")[0] for name in names]

    def bits_for(self, marks: Sequence[str]) -> int | None:
        """Every bit but the fields', the guard's and the control code's; `None` if the form lacks these marks.

        Case does not matter. Order does: `F2F.F64.F32` widens, and `F2F.F32.F64` narrows.
        """
        shares: list[list[str]] = [[] for _ in range(len(self.groups) + 1)]
        for mark in map(str.upper, marks):
            shares[self._owners.get(mark, -1)].append(mark)
        if " ".join(shares[-1]) != self.marks.upper():
            return None
        chosen = 0
        for group, share in zip(self.groups, shares, strict=False):
            value = group.values.get(" ".join(share))
            if value is None:
                return None
            chosen |= value
        if " ".join(self.marks_of(chosen)).upper() != " ".join(marks).upper():
            return None
        return self.bits | chosen | self.exceptions.get(chosen, self.usual)

    def control_fault(self, word: int) -> str:
        """Why the word's control code is illegal in this form; empty if it is legal."""
        pace = word >> STALL_SHIFT & PACES - 1
        stall = f"a stall of {pace & MAX_STALL}"
        if not word & HOLD_BIT and word & REUSE_MASK:
            flags = (word & REUSE_MASK) >> REUSE_SHIFT
            if not self.flags_with_yield >> flags + (0 if pace else REUSE_VALUES) & 1:
                return f".reuse is illegal with Y and {stall}"
        if not self.paces >> pace & 1:
            other = self.paces >> (pace ^ HOLD_BIT >> STALL_SHIFT) & 1
            return f"{stall} is illegal " + (("without Y" if word & HOLD_BIT else "with Y") if other else "here")
        for name, shift, allowed in (
            ("read", READ_SHIFT, self.signals_read),
            ("write", WRITE_SHIFT, self.signals_write),
        ):
            scoreboard = word >> shift & NO_SCOREBOARD
            if scoreboard != NO_SCOREBOARD and not (allowed and scoreboard < SCOREBOARDS):
                return f"{self.mnemonic} cannot signal {name} scoreboard {scoreboard}"
        return ""


def decoding_rank(form: Form) -> int:
    """nvdisasm omits the operands that it can, so of the forms that hold a word, it prints the one with the fewest."""
    return len(form.fields)
