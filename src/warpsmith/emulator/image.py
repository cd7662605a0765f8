"""A cubin as the driver would load it: code and variables at their addresses, with relocations applied."""

import re
from collections.abc import Mapping

import numpy as np

from warpsmith.binary import Cubin
from warpsmith.binary.elf import Section, Symbol
from warpsmith.binary.relocations import DATA_FIELDS, R_CUDA_64, Relocation, data_addend
from warpsmith.diagnostics import InputError
from warpsmith.emulator.constants import ConstantBanks
from warpsmith.emulator.lanes import Array
from warpsmith.emulator.memory import CODE_BASE, GlobalMemory, Region
from warpsmith.emulator.operation import Operation
from warpsmith.emulator.records import UnsupportedError
from warpsmith.isa import WORD_BYTES, instruction_set
from warpsmith.launch.dtypes import as_bytes
from warpsmith.launch.model import Launch
from warpsmith.program.symbols import ABS32_HI, ABS32_LO, RELOCATED_BITS, SHOWN_BIT
from warpsmith.targets.rejected import rejected_kind

_CONSTANT_BANK = re.compile(r"\.nv\.constant(\d+)(?:\.(.+))?")
_VARIABLES = (".nv.global", ".nv.global.init")
_SERVICE_BASE = CODE_BASE + (1 << 31)
"""Functions that the driver supplies, such as vprintf, get addresses from here."""
_FUNCTION_GAP = 1 << 12
_GENERIC_ADDRESSES = {4: R_CUDA_64}
"""R_CUDA_G64. A variable's generic address is its global one."""


class Image:
    def __init__(self, cubin: Cubin, launch: Launch, memory: GlobalMemory) -> None:
        if cubin.is_relocatable:
            raise InputError(f"{cubin.name} is relocatable. Link it first, with nvcc -dlink -cubin.")
        self.cubin, self._isa = cubin, instruction_set(cubin.target.architecture)
        self._operations: dict[int, Operation] = {}
        self._by_offset: dict[str, dict[int, list[Relocation]]] = {}
        self.services: dict[int, str] = {}
        self.starts: dict[str, int] = {}
        """The address of each function's section."""
        self._addresses: dict[int, int] = {}
        address = CODE_BASE
        for name, section in cubin.code.items():
            self.starts[name] = self._addresses[section.number] = address
            address += (section.size // _FUNCTION_GAP + 2) * _FUNCTION_GAP
        self.buffers = {
            name: memory.allocate(name, as_bytes(buffer.initial)) for name, buffer in launch.buffers.items()
        }
        self._regions: dict[int, Region] = {}
        banks: dict[int, Region] = {}
        for section in cubin.elf.sections:
            bank = _CONSTANT_BANK.fullmatch(section.name)
            if section.name in _VARIABLES or (bank and bank[2] in (None, launch.call.kernel)):
                content = np.frombuffer(cubin.elf.contents(section).ljust(section.size, b"\0"), np.uint8).copy()
                self._regions[section.number] = region = memory.allocate(section.name, content)
                self._addresses[section.number] = region.start
                if bank:
                    banks[int(bank[1])] = region
        for number, region in self._regions.items():
            self._relocate_data(cubin.elf.sections[number], region.data)
        for name, buffer in launch.globals.items():
            self.variable(name)[: buffer.nbytes] = as_bytes(buffer.initial)
        parameters = launch.call.bind({name: region.start for name, region in self.buffers.items()})
        self.constants = ConstantBanks(banks, launch.call, parameters, cubin.target.architecture, memory)

    def variable(self, name: str) -> Array:
        """The bytes of a `__device__` or `__constant__` variable."""
        symbol = next(each for each in self.cubin.elf.symbols if each.name == name and each.section in self._regions)
        return self._regions[symbol.section].data[symbol.value : symbol.value + symbol.size]

    def _address_of(self, symbol: Symbol) -> int:
        if symbol.section in self._addresses:
            return self._addresses[symbol.section] + symbol.value
        if symbol.section:
            return symbol.value
        self.services[address := _SERVICE_BASE + symbol.number * WORD_BYTES] = symbol.name
        return address

    def _relocate_data(self, section: Section, data: Array) -> None:
        original = data.tobytes()
        for table, relocations in self.cubin.relocations.get(section.number, {}).items():
            for relocation in relocations:
                plain = relocation._replace(type=_GENERIC_ADDRESSES.get(relocation.type, relocation.type))
                field = DATA_FIELDS.get(plain.type)
                if field is None:
                    raise UnsupportedError(f"a relocation of type {relocation.type} in {section.name}")
                value = self._address_of(self.cubin.elf.symbols[relocation.symbol])
                value += data_addend(table, plain, original)
                field.pack_into(data.data, relocation.offset, value % (1 << 8 * field.size))

    def _relocated(self, word: int, relocation: Relocation) -> int:
        value = self._address_of(self.cubin.elf.symbols[relocation.symbol]) + relocation.addend
        value = {ABS32_LO: value & 0xFFFFFFFF, ABS32_HI: value >> 32}.get(relocation.type, value)
        instruction, bits = self._isa.decode(word, SHOWN_BIT), RELOCATED_BITS.get(relocation.type, 0)
        for number in instruction.numbers if instruction else ():
            if instruction and number.mask & bits & SHOWN_BIT:
                field = instruction.variant.form.fields[number.index]
                return word & ~field.mask | (field.bits(field.fitted(number.value + value)) or 0)
        raise UnsupportedError(f"a relocation of type {relocation.type}")

    def locate(self, address: int) -> tuple[str, int] | None:
        """The function and the offset in it."""
        for name, start in self.starts.items():
            if 0 <= address - start < self.cubin.code[name].size and not address % WORD_BYTES:
                return name, address - start
        return None

    def operation(self, address: int) -> Operation | None:
        """None where there is no instruction."""
        return self._operations.get(address) or self._prepare(address)

    def _prepare(self, address: int) -> Operation | None:
        found = self.locate(address)
        if found is None:
            return None
        name, offset = found
        start = self.cubin.code[name].offset + offset
        word = int.from_bytes(self.cubin.to_bytes()[start : start + WORD_BYTES], "little")
        for relocation in self._code_relocations(name).get(offset, ()):
            word = self._relocated(word, relocation)
        instruction = self._isa.decode(word)
        if instruction is None:
            raise UnsupportedError(f"the word {word:#034x}, which the tables cannot read")
        operation = self._operations[address] = Operation(instruction)
        if rejected_kind(self.cubin.target.architecture, instruction.text()) is not None:
            operation.refusal = f"{instruction.text()}, which the GPU rejects as an illegal instruction"
        return operation

    def _code_relocations(self, function: str) -> Mapping[int, list[Relocation]]:
        if function not in self._by_offset:
            rows = self._by_offset[function] = {}
            for relocation in self.cubin.code_relocations(function):
                rows.setdefault(relocation.offset, []).append(relocation)
        return self._by_offset[function]
