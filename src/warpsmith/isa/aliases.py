"""IMAD.MOV, IMAD.IADD and IMAD.SHL: names that nvdisasm gives to an IMAD for its operands. They have no bits."""

from collections.abc import Sequence

from warpsmith.isa.syntax import Shape

ALIASED = "IMAD"
_ALIASES = ("0:.MOV", "0:.IADD", "0:.SHL")
_NEVER_ALIASED = frozenset(("0:.WIDE", "0:.HI", "0:.X"))
_NOT_SHIFTS = (1 << 16,)


def without_alias(shape: Shape) -> tuple[Shape, str]:
    """The shape as the tables know it, and the alias that it had, such as `.MOV`."""
    if shape.mnemonic == ALIASED:
        for index, mark in enumerate(shape.marks):
            if mark.upper() in _ALIASES:
                return shape._replace(marks=shape.marks[:index] + shape.marks[index + 1 :]), mark[2:].upper()
    return shape, ""


def may_be_aliased(mnemonic: str, layout: str, marks: Sequence[str]) -> bool:
    return mnemonic == ALIASED and "UR" not in layout and _NEVER_ALIASED.isdisjoint(marks)


def alias_of(layout: str, atoms: Sequence[str]) -> str:
    """For `IMAD d, a, b, c`, which computes a * b + c."""
    if atoms[1] == "RZ":
        return ".MOV"
    if layout.startswith("R , R , R"):
        return ".MOV" if atoms[2] == "RZ" else ""
    if not layout.startswith("R , R , #"):
        return ""
    factor, adds = int(atoms[2], 16), atoms[3] != "RZ"
    if factor == 0 or (factor == 1 and not adds):
        return ".MOV"
    if factor == 1:
        return ".IADD"
    return ".SHL" if not adds and factor > 0 and factor.bit_count() == 1 and factor not in _NOT_SHIFTS else ""
