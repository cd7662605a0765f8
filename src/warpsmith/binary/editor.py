"""Puts new code into a cubin, and brings everything that describes the code into line with it."""

import struct
from collections.abc import Iterable, Sequence

from warpsmith.binary import elf, frames, lines
from warpsmith.binary.attributes import Attribute, Format, Kind, write_attributes
from warpsmith.binary.cubin import BARRIERS_MASK, BARRIERS_SHIFT, REGISTERS_SHIFT, Cubin, code_sections
from warpsmith.binary.elf import Section, reading
from warpsmith.binary.marks import Marks, read_marks, with_marks
from warpsmith.binary.placement import Placement
from warpsmith.binary.relocations import DATA_FIELDS, Relocation, addresses, data_addend, write_relocations
from warpsmith.diagnostics import InputError

FRAMES, REGISTER_RANGES, DEBUG_INFO = ".debug_frame", ".nv_debug_info_reg_sass", ".debug_info"
SYMBOL_VALUE_AT = 8


class CubinEditor:
    """Collects changes. Whatever they leave the same keeps its bytes, so no change gives the identical file."""

    def __init__(self, cubin: Cubin) -> None:
        self._cubin = cubin
        self._elf = cubin.elf
        self._contents: dict[int, bytearray] = {}
        self._headers: dict[int, Section] = {}
        self._attributes = dict(cubin.attributes)
        self._tables: dict[Section, list[Relocation]] = {}
        self._placements: dict[int, Placement] = {}
        self._registers: dict[int, int] = {}

    def set_code(self, function: str, code: bytes, placement: Placement | None) -> None:
        """`placement` is None if every instruction is where it was."""
        number = self._cubin.code[function].number
        self._contents[number] = bytearray(code)
        if placement:
            self._placements[number] = placement

    def set_marks(self, function: str, marks: Marks) -> None:
        if section := self._cubin.info_section(function):
            old = read_marks(self._cubin.attributes[section.number], self._cubin.code[function].size)
            self._attributes[section.number] = with_marks(self._attributes[section.number], old, marks)

    def set_constant(self, function: str, at: int, value: bytes) -> None:
        """Overwrites part of the function's own constant bank, which holds its jump tables."""
        if section := self._cubin.constants_section(function):
            self._data(section)[at : at + len(value)] = value

    def set_relocations(self, function: str, relocations: Sequence[Relocation]) -> None:
        tables = self._cubin.relocations.get(self._cubin.code[function].number, {})
        if sorted(relocations) == sorted(row for rows in tables.values() for row in rows):
            return
        homes = {(row.type, bool(row.addend)): table for table, rows in tables.items() for row in rows}
        self._tables |= {table: [] for table in tables}
        # ptxas lists them from the last instruction to the first.
        for row in sorted(relocations, key=lambda row: -row.offset):
            fitting = (table for table in tables if table.type == elf.SHT_RELA or not row.addend)
            table = homes.get((row.type, bool(row.addend))) or next(fitting, None)
            if table is None:
                raise InputError(f"{function} has no relocation table that could hold a new reference to a symbol")
            self._tables[table].append(row)

    def set_registers(self, function: str, count: int) -> None:
        if symbol := self._cubin.function_symbol(function):
            self._registers[symbol.number] = count
        header = self._header(function)
        if header.info >> REGISTERS_SHIFT:
            info = header.info & (1 << REGISTERS_SHIFT) - 1 | count << REGISTERS_SHIFT
            self._headers[header.number] = header._replace(info=info)
        for attribute in self._cubin.function_attributes(function):
            if attribute.kind == Kind.MAXREG_COUNT and attribute.value < count:
                self._set_attribute(function, attribute._replace(value=count))

    def set_barriers(self, function: str, count: int) -> None:
        header = self._header(function)
        listed = any(found.kind == Kind.NUM_BARRIERS for found in self._cubin.function_attributes(function))
        if header.flags >> BARRIERS_SHIFT & BARRIERS_MASK or not (listed or self._cubin.has_new_abi):
            flags = header.flags & ~(BARRIERS_MASK << BARRIERS_SHIFT) | count << BARRIERS_SHIFT
            self._headers[header.number] = header._replace(flags=flags)
        if listed or self._cubin.has_new_abi:
            self._set_attribute(function, Attribute(Format.BYTE, Kind.NUM_BARRIERS, count))

    def finish(self) -> bytes:
        with reading(self._cubin.name):
            if self._placements:
                self._move_symbols()
                self._move_pointers()
                self._move_debug_information()
            contents = {number: bytes(data) for number, data in self._contents.items()}
            contents |= {table.number: write_relocations(table, rows) for table, rows in self._tables.items()}
            for number, attributes in self._attributes.items():
                counted = list(self._with_register_counts(attributes))
                if counted != self._cubin.attributes[number]:
                    contents[number] = write_attributes(counted)
            image = self._elf.rewritten(contents, self._headers)
            if image != self._elf.image and code_sections(elf.Elf(image)).keys() != self._cubin.code.keys():
                raise elf.DamageError("an edited section overlaps the table of sections or their names")
            return image

    def _data(self, section: Section) -> bytearray:
        if section.number not in self._contents:
            self._contents[section.number] = bytearray(self._elf.contents(section))
        return self._contents[section.number]

    def _header(self, function: str) -> Section:
        section = self._cubin.code[function]
        return self._headers.get(section.number, section)

    def _set_attribute(self, function: str, new: Attribute) -> None:
        if section := self._cubin.info_section(function):
            attributes = [new if old.kind == new.kind else old for old in self._attributes[section.number]]
            self._attributes[section.number] = attributes if new in attributes else [*attributes, new]

    def _with_register_counts(self, attributes: Iterable[Attribute]) -> Iterable[Attribute]:
        for attribute in attributes:
            if attribute.kind == Kind.REGCOUNT and (symbol := attribute.words[0]) in self._registers:
                yield Attribute.of_words(Kind.REGCOUNT, (symbol, self._registers[symbol]))
            else:
                yield attribute

    def _move_symbols(self) -> None:
        for symbol in self._elf.symbols:
            if self._elf.symbol_table and (placement := self._placements.get(symbol.section)):
                start = placement.offset(symbol.value)
                size = placement.end(symbol.value, symbol.value + symbol.size) - start
                at = symbol.number * elf.SYMBOL.size + SYMBOL_VALUE_AT
                struct.pack_into("<QQ", self._data(self._elf.symbol_table), at, start, size)

    def _move_pointers(self) -> None:
        """The addends of relocations in data that lead into moved code. Those in code come from its labels."""
        for number, tables in self._cubin.relocations.items():
            section = self._elf.sections[number]
            if not section.flags & elf.SHF_EXECINSTR:
                for table, rows in tables.items():
                    self._tables[table] = [self._moved_pointer(section, table, row) for row in rows]

    def _moved_pointer(self, section: Section, table: Section, row: Relocation) -> Relocation:
        symbol = self._elf.symbols[row.symbol]
        placement = self._placements.get(symbol.section)
        if placement is None or (old := data_addend(table, row, self._data(section))) <= 0:
            return row
        new = max(0, placement.offset(symbol.value + old) - placement.offset(symbol.value))
        # A REL addend is in the bytes, and some versions of ptxas repeat a RELA addend there.
        if (field := DATA_FIELDS.get(row.type)) and field.unpack_from(self._data(section), row.offset) == (old,):
            field.pack_into(self._data(section), row.offset, new)
        return row._replace(addend=new if table.type == elf.SHT_RELA else 0)

    def _move_debug_information(self) -> None:
        for section in self._elf.sections:
            tables = self._cubin.relocations.get(section.number, {})
            if section.name == FRAMES:
                frames.move_frames(self._data(section), addresses(self._elf, section, tables), self._placements)
            elif section.name == REGISTER_RANGES:
                code = self._cubin.code.items()
                moved = {name: self._placements[text.number] for name, text in code if text.number in self._placements}
                frames.move_register_ranges(self._data(section), moved)
            elif section.name in (lines.SOURCE_LINES, lines.PTX_LINES):
                self._move_lines(section)

    def _move_lines(self, section: Section) -> None:
        tables, data = self._cubin.relocations.get(section.number, {}), self._data(section)
        units = lines.read_units(data)
        if len(units) > 1 and section.name == lines.SOURCE_LINES and DEBUG_INFO in self._elf.by_name:
            raise InputError(
                f"code cannot move in {self._cubin.name}: it links several -G objects, and .debug_info holds the "
                "offsets of their line tables. Edit an object before it is linked, or build with -lineinfo."
            )
        moved, pointers = lines.move_lines(data, units, addresses(self._elf, section, tables), self._placements)
        self._contents[section.number] = bytearray(moved)
        starts = [unit.start for unit in units]
        shifts = dict(zip(starts, (unit.start for unit in lines.read_units(moved)), strict=True)) if starts[1:] else {}
        for table in tables:
            self._tables[table] = [
                row._replace(offset=pointers.get(row.offset) or _in_header(row.offset, shifts))
                for row in self._tables[table]
            ]


def _in_header(offset: int, units: dict[int, int]) -> int:
    """A relocation in a unit's header moves with the unit. `units` maps old starts to new ones."""
    start = max((start for start in units if start <= offset), default=0)
    return offset - start + units.get(start, 0)
