"""The 64-bit little-endian ELF container. Fields carry the names that the ELF specification gives them.

The writer splices changes into the image that was read, so that every byte that it does not understand survives.
"""

import struct
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import accumulate
from typing import NamedTuple

from warpsmith.diagnostics import InputError

MAGIC = b"\x7fELF"
CLASS_64_LITTLE_ENDIAN = b"\x02\x01"
EM_CUDA, MACHINE_AT = 190, 18
ET_REL = 1
SHT_SYMTAB, SHT_RELA, SHT_NOBITS, SHT_REL, SHT_SYMTAB_SHNDX = 2, 4, 8, 9, 18
SHF_EXECINSTR = 4
SHN_XINDEX = 0xFFFF
STT_OBJECT, STT_FUNC, STT_SECTION, STT_CUDA_OBJECT = 1, 2, 3, 13

WITHOUT_CONTENTS = frozenset({0, SHT_NOBITS, 0x70000007, 0x70000009, 0x7000000A, 0x70000015})
"""Section types that take no room in the file. The last four are global, local, shared and reserved shared memory."""

HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
SECTION = struct.Struct("<IIQQQQIIQQ")
SEGMENT = struct.Struct("<IIQQQQQQ")
SYMBOL = struct.Struct("<IBBHQQ")

MAX_ALIGNMENT = 4096
MAX_SHARING = 8
"""Sections may share bytes, and names their tails. A file that claims this many times its own size is damaged."""


def is_for_gpu(start: bytes) -> bool:
    """Whether a file that starts so is an ELF file for an NVIDIA GPU."""
    return start.startswith(MAGIC) and start[MACHINE_AT : MACHINE_AT + 2] == EM_CUDA.to_bytes(2, "little")


class DamageError(Exception):
    """The file contradicts itself. `reading` turns this into an error that names the file."""


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Reports a record that is cut short, or an index that leads nowhere, as damage to the file."""
    try:
        yield
    except DamageError as error:
        raise InputError(f"{name} is damaged: {error}") from error
    except (struct.error, IndexError, OverflowError) as error:
        raise InputError(f"{name} is damaged: a record is cut short or points outside its table") from error


class Header(NamedTuple):
    ident: bytes
    type: int
    machine: int
    version: int
    entry: int
    phoff: int
    shoff: int
    flags: int
    ehsize: int
    phentsize: int
    phnum: int
    shentsize: int
    shnum: int
    shstrndx: int


class Section(NamedTuple):
    name: str
    number: int
    name_offset: int
    type: int
    flags: int
    addr: int
    offset: int
    size: int
    link: int
    info: int
    addralign: int
    entsize: int

    @property
    def file_size(self) -> int:
        return 0 if self.type in WITHOUT_CONTENTS else self.size


class Segment(NamedTuple):
    type: int
    flags: int
    offset: int
    vaddr: int
    paddr: int
    filesz: int
    memsz: int
    align: int


class Symbol(NamedTuple):
    """Symbols are known by their number: names can be empty or repeated."""

    name: str
    number: int
    type: int
    other: int
    section: int
    value: int
    size: int


class Elf:
    """A checked view of an image. Make and use it inside `reading`."""

    def __init__(self, image: bytes) -> None:
        self.image = image
        self.header = header = Header(*HEADER.unpack(self._span(0, HEADER.size, "the header")))
        if header.shentsize != SECTION.size or (header.phnum and header.phentsize != SEGMENT.size):
            raise DamageError("its tables have entries of the wrong size")
        # A count or an index that is too large for the header is in the first section's entry.
        first = Section("", 0, *SECTION.unpack(self._span(header.shoff, SECTION.size, "the section table")))
        table = self._span(header.shoff, (header.shnum or first.size) * SECTION.size, "the section table")
        rows = [Section("", number, *row) for number, row in enumerate(SECTION.iter_unpack(table))]
        if any(row.file_size and row.offset + row.file_size > len(image) for row in rows):
            raise DamageError("a section runs past the end of the file")
        if sum(row.file_size for row in rows) > MAX_SHARING * len(image):
            raise DamageError("its sections overlap")
        strings = rows[first.link if header.shstrndx == SHN_XINDEX else header.shstrndx]
        names = self._names(strings, [row.name_offset for row in rows])
        self.sections = [Section(name, *row[1:]) for name, row in zip(names, rows, strict=True)]
        self.by_name = {section.name: section for section in self.sections}
        table = self._span(header.phoff, header.phnum * SEGMENT.size, "the program table") if header.phnum else b""
        self.segments = [Segment(*row) for row in SEGMENT.iter_unpack(table)]
        self.symbol_table = next((section for section in self.sections if section.type == SHT_SYMTAB), None)
        self.symbols = self._symbols(self.symbol_table) if self.symbol_table else []

    def contents(self, section: Section) -> bytes:
        return self.image[section.offset : section.offset + section.file_size]

    def _span(self, offset: int, size: int, what: str) -> bytes:
        if offset + size > len(self.image):
            raise DamageError(f"it ends before {what} does, so it may be truncated")
        return self.image[offset : offset + size]

    def _names(self, table: Section, offsets: Sequence[int]) -> list[str]:
        strings, names, budget = self.contents(table), [], MAX_SHARING * len(self.image)
        for offset in offsets:
            end = strings.find(b"\0", offset)
            budget -= end - offset
            if end < 0 or budget < 0:
                raise DamageError("a name runs outside its string table")
            names.append(strings[offset:end].decode(errors="replace"))
        return names

    def _symbols(self, table: Section) -> list[Symbol]:
        rows = list(SYMBOL.iter_unpack(self.contents(table)))
        names = self._names(self.sections[table.link], [row[0] for row in rows])
        extended = next((self.contents(section) for section in self.sections if section.type == SHT_SYMTAB_SHNDX), b"")
        symbols = []
        for number, (_, info, other, section, value, size) in enumerate(rows):
            if section == SHN_XINDEX:
                (section,) = struct.unpack_from("<I", extended, 4 * number)
            symbols.append(Symbol(names[number], number, info & 0xF, other, section, value, size))
        return symbols

    def rewritten(self, contents: Mapping[int, bytes], headers: Mapping[int, Section]) -> bytes:
        """The image with new contents and headers for some sections, by number. What follows a resized one moves."""
        image = bytearray(self.image)
        resized = []
        for number, data in contents.items():
            section = self.sections[number]
            if len(data) == section.file_size:
                image[section.offset : section.offset + len(data)] = data
            else:
                resized.append(section)
        layout = _Layout(self, {section: contents[section.number] for section in resized})
        for section in self.sections:
            row = headers.get(section.number, section)._replace(offset=layout.start(section))
            if section.number in contents:
                row = row._replace(size=len(contents[section.number]))
            SECTION.pack_into(image, self.header.shoff + section.number * SECTION.size, *row[2:])
        for number, segment in enumerate(self.segments):
            SEGMENT.pack_into(image, self.header.phoff + number * SEGMENT.size, *layout.segment(segment))
        moved = self.header._replace(phoff=layout.moved(self.header.phoff), shoff=layout.moved(self.header.shoff))
        HEADER.pack_into(image, 0, *moved)
        return layout.splice(image)


class _Layout:
    """Where everything lands once some sections change size.

    Each one is padded so that what follows moves by a multiple of the strictest alignment in the file.
    """

    def __init__(self, elf: Elf, contents: Mapping[Section, bytes]) -> None:
        self._contents = contents
        self._sections = sorted(contents, key=lambda section: (section.offset, section.file_size))
        self._ranks = {section.number: rank for rank, section in enumerate(self._sections)}
        self._ends = [section.offset + section.file_size for section in self._sections]
        unit = min(MAX_ALIGNMENT, max(8, *(section.addralign for section in elf.sections if section.file_size)))
        growths = [len(contents[section]) - section.file_size for section in self._sections]
        self._padding = [-growth % unit for growth in growths]
        self._shifts = [0, *accumulate(growth + -growth % unit for growth in growths)]
        for other in elf.sections:
            at = bisect_right(self._ends, other.offset)
            for section in self._sections[at : at + 2] if other.file_size else ():
                if section is not other and section.offset < other.offset + other.file_size:
                    raise DamageError(f"{section.name} cannot change size, as it shares its bytes with {other.name}")

    def moved(self, offset: int) -> int:
        return offset + self._shifts[bisect_right(self._ends, offset)]

    def start(self, section: Section) -> int:
        if section in self._contents:
            return section.offset + self._shifts[self._ranks[section.number]]
        return self.moved(section.offset)

    def segment(self, segment: Segment) -> Segment:
        if not segment.filesz:
            return segment._replace(offset=self.moved(segment.offset))
        end = segment.offset + segment.filesz
        at = bisect_right(self._ends, end) - 1
        padding = self._padding[at] if at >= 0 and self._ends[at] == end else 0
        start = self.moved(segment.offset)
        size = self.moved(end) - padding - start
        return segment._replace(offset=start, filesz=size, memsz=segment.memsz + size - segment.filesz)

    def splice(self, image: bytearray) -> bytes:
        pieces: list[bytes | bytearray] = []
        done = 0
        for section, end, padding in zip(self._sections, self._ends, self._padding, strict=True):
            pieces += [image[done : section.offset], self._contents[section], bytes(padding)]
            done = end
        return b"".join([*pieces, image[done:]])
