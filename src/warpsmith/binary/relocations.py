"""Relocations: REL before sm_90, whose addend is in the bytes that they patch, and RELA."""

import struct
from collections.abc import Iterable
from typing import NamedTuple

from warpsmith.binary.elf import SHT_REL, SHT_RELA, DamageError, Elf, Section

R_CUDA_32, R_CUDA_64 = 1, 2
DATA_FIELDS = {R_CUDA_32: struct.Struct("<I"), R_CUDA_64: struct.Struct("<Q")}
_RECORDS = {SHT_REL: struct.Struct("<QII"), SHT_RELA: struct.Struct("<QIIq")}


class Relocation(NamedTuple):
    offset: int
    type: int
    symbol: int
    addend: int = 0
    """Always 0 in a REL table."""


RelocationTables = dict[Section, list[Relocation]]


def read_relocations(elf: Elf) -> dict[int, RelocationTables]:
    """The tables that patch each section, by its number."""
    found: dict[int, RelocationTables] = {}
    for table in elf.sections:
        if record := _RECORDS.get(table.type):
            relocations = [Relocation(*row) for row in record.iter_unpack(elf.contents(table))]
            if table.info >= len(elf.sections) or any(row.symbol >= len(elf.symbols) for row in relocations):
                raise DamageError(f"{table.name} names a symbol or a section that does not exist")
            found.setdefault(table.info, {})[table] = relocations
    return found


def write_relocations(table: Section, relocations: Iterable[Relocation]) -> bytes:
    fields = 4 if table.type == SHT_RELA else 3
    return b"".join(_RECORDS[table.type].pack(*relocation[:fields]) for relocation in relocations)


def data_addend(table: Section, relocation: Relocation, data: bytes | bytearray) -> int:
    """The addend of a relocation in a data section, whichever kind of table it is in."""
    if table.type == SHT_REL and relocation.type in DATA_FIELDS:
        return int(DATA_FIELDS[relocation.type].unpack_from(data, relocation.offset)[0])
    return relocation.addend


def addresses(elf: Elf, section: Section, tables: RelocationTables) -> dict[int, tuple[int, int]]:
    """Where the pointers in a data section lead: the pointer's offset -> (section number, offset in it)."""
    data, found = elf.contents(section), {}
    for table, relocations in tables.items():
        for relocation in relocations:
            if relocation.type in DATA_FIELDS:
                symbol = elf.symbols[relocation.symbol]
                found[relocation.offset] = symbol.section, symbol.value + data_addend(table, relocation, data)
    return found
