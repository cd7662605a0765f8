"""Which probes there are: every form of the mnemonics below, with each modifier and mark, and what compilers emit."""

import re
import zlib
from collections.abc import Iterable, Iterator
from itertools import count, product
from pathlib import Path

from tools.probes.kernel import CONSTANT_BANK, CONSTANT_KINDS, CONSTANTS_A_KIND
from tools.probes.probe import ISA, SLOW, Probe, source_kind
from tools.probes.values import CASES, CROSSED, CROSSED_FROM, FORMATS, series
from warpsmith.binary import read_cubin
from warpsmith.emulator.lanes import LANES
from warpsmith.isa import CONTROL_MASK, Instruction
from warpsmith.isa.fields import Field
from warpsmith.isa.forms import Form, Group
from warpsmith.isa.operands import operands_of
from warpsmith.isa.words import GUARD_MASK, REUSE_MASK, UNGUARDED
from warpsmith.program.lift import code_words

_MNEMONICS = """
    BMMA BMSK BREV CLMAD DADD DFMA DMMA DMUL DSETP ELECT F2F F2FP F2I F2IP FADD FCHK FFMA FLO FMNMX FMUL FRND FSEL FSET
    FSETP FSWZADD HADD2 HFMA2 HMMA HMNMX2 HMUL2 HSET2 HSETP2 I2F I2FP I2I I2IP IABS IADD3 IDP IMAD IMMA IMNMX ISETP LEA
    LOP3 MATCH MOV MOVM MUFU P2R PLOP3 POPC PRMT R2P R2UR REDUX SEL SGXT SHF SHFL UBMSK UBREV UCLEA UF2FP UFLO UIADD3
    UIMAD UISETP ULDC ULEA ULOP3 UMOV UP2UR UPLOP3 UPOPC UPRMT UR2UP USEL USGXT USHF VABSDIFF VABSDIFF4 VHMNMX VIADD
    VIADDMNMX VIMNMX VIMNMX3 VOTE VOTEU
"""
MNEMONICS = _MNEMONICS.split()
_GUARDED = ("ELECT", "MATCH", "R2UR", "REDUX", "VOTE", "VOTEU")
"""Their results depend on which lanes take part."""
_MANY_IMMEDIATES = ("LOP3", "ULOP3", "PLOP3", "UPLOP3", "PRMT", "UPRMT", "SHF", "USHF", "SHFL", "BMSK", "SGXT", "MOV")
_SUBTLE = ("DADD", "DFMA", "DMUL", "F2F", "F2FP", "FADD", "FCHK", "FFMA", "FMUL", "FRND", "HMMA", "MUFU")
"""They get every case."""
_MOST_COMBINATIONS = 128
_CONSTANT = "c[ # ] [ # ]"
_FIRST_REGISTERS = {"R": (8, 16), "UR": (8, 4), "P": (0, 1), "UP": (0, 1)}
"""The first operand's number in each file, and the step to the next."""


def probed_forms(mnemonic: str) -> list[Form]:
    """Those with no address but that of a plain constant."""
    return [form for form in ISA.table.forms(mnemonic) if "[" not in form.layout.replace(_CONSTANT, "")]


def _pick(limit: int, *key: object) -> int:
    return (zlib.crc32(repr(key).encode()) * 0x9E3779B97F4A7C15 >> 40) % limit


def _options(group: Group) -> list[int]:
    """One value for each text, the plainest first."""
    distinct = [(len(marks.split()), bits) for marks, bits in group.values.items() if "REUSE" not in marks]
    return [bits for _, bits in sorted(distinct)]


def _is_modifier(group: Group) -> bool:
    return any(mark.startswith("0:") for mark in group.vocabulary)


def _choices(form: Form, *, thorough: bool) -> Iterator[int]:
    """Values for the bits of all groups together."""
    options = [_options(group) for group in form.groups]
    plain = [own[0] for own in options]
    yield sum(plain)
    for turn in range(14 if thorough else 5):
        yield sum(own[_pick(len(own), form.bits, turn, index)] for index, own in enumerate(options))
    if thorough:
        for own in options:
            yield from (sum(plain) - own[0] + bits for bits in own[1:])
        varied = [own if _is_modifier(group) else own[:1] for group, own in zip(form.groups, options, strict=True)]
        combinations = sorted(map(sum, product(*varied)), key=lambda bits: _pick(1 << 20, bits))
        yield from combinations[:_MOST_COMBINATIONS]


def _immediate(field: Field, key: object) -> int:
    kind = field.kind if field.kind in FORMATS else "i32"
    if kind == "i32" and field.mask.bit_count() < 32:
        return field.bits(field.offset + (_pick(1 << 24, key) & field.value_mask)) or 0
    value = int(series(kind, 5, kind == "f64")[_pick(CASES, key)]) << 32 * (kind == "f64")
    return field.bits(field.fitted(value) if kind == "i32" else value & field.value_mask) or 0


def _dressed(form: Form, word: int, key: object, *, compiled: bool = False) -> Instruction | None:
    """With a register of its own for each operand. Compiled code keeps its immediates, and its RZ and PT."""
    numbers = {file: count(first, step) for file, (first, step) in _FIRST_REGISTERS.items()}
    if form.mnemonic == "DMMA":  # An operand of 16 registers starts at a multiple of 16.
        numbers["R"] = count(16, 16)
    word = word & ~(GUARD_MASK | REUSE_MASK | CONTROL_MASK) | UNGUARDED
    for index, field in enumerate(form.fields):
        if field.is_register:
            number = next(numbers[field.kind])
            if not (compiled and field.value(word) == field.zero):
                word = word & ~field.mask | (field.bits(number) or 0)
        elif not compiled:
            word = word & ~field.mask | _immediate(field, (key, index))
    instruction = ISA.decode(word | SLOW)
    if instruction is None or _CONSTANT not in form.layout:
        return instruction
    operands = operands_of(instruction)
    at = next(index for index, operand in enumerate(operands) if operand.is_constant)
    bank, offset = form.fields[sum(len(operand.atoms) for operand in operands[:at]) :][:2]
    kind = source_kind(instruction, 1, 1)
    row = CONSTANT_KINDS.index(kind if kind in CONSTANT_KINDS else "i32")
    address = 8 * (row * CONSTANTS_A_KIND + _pick(CONSTANTS_A_KIND, key))
    word = word & ~(bank.mask | offset.mask) | (bank.bits(CONSTANT_BANK) or 0) | (offset.bits(address) or 0)
    return ISA.decode(word | SLOW)


def _family(form: Form) -> tuple[object, ...]:
    """Forms of one family differ only in where their sources are."""
    modifiers = frozenset(mark for group in form.groups for mark in group.vocabulary if mark.startswith("0:"))
    fixed = tuple(mark for mark in form.marks.split() if mark.startswith("0:"))
    return fixed, modifiers, form.layout.count("P")


def _from_tables(mnemonic: str) -> Iterator[Instruction | None]:
    forms = sorted(probed_forms(mnemonic), key=lambda form: (form.layout.count("#"), form.layout.count("UR")))
    families, covered = set(), set()
    for form in forms:
        choices = list(_choices(form, thorough=_family(form) not in families))
        families.add(_family(form))
        plain = choices[0]
        for group in form.groups:  # Whatever no other form has shown.
            options = _options(group)
            choices += [plain - options[0] + bits for bits in options if group.entries[bits] not in covered]
            covered |= set(group.entries.values())
        if "#" in form.layout.replace(_CONSTANT, ""):
            choices += choices[:3] * (6 if mnemonic in _MANY_IMMEDIATES else 1)
        for turn, chosen in enumerate(choices):
            yield _dressed(form, form.bits | chosen | form.exceptions.get(chosen, form.usual), (form.bits, turn))


def _from_compilers(cubins: Iterable[Path]) -> Iterator[Instruction | None]:
    """One for each set of modifiers, marks and zero registers."""
    forms = {form for mnemonic in MNEMONICS for form in probed_forms(mnemonic)}
    words: set[int] = set()
    for cubin in map(read_cubin, cubins):
        words |= {word & ~(CONTROL_MASK | REUSE_MASK) for name in cubin.code for word in code_words(cubin, name)}
    met = set()
    for instruction in ISA.decode_all(word | SLOW for word in sorted(words)):
        if instruction and (form := instruction.variant.form) in forms:
            zeros = [field.value(instruction.word) == field.zero for field in form.fields if field.is_register]
            if (key := (instruction.variant.template, form.layout, *zeros)) not in met:
                met.add(key)
                yield _dressed(form, instruction.word, key, compiled=True)


def _warps(instruction: Instruction, *, compiled: bool) -> int:
    crossed = CROSSED_FROM + CROSSED**2
    files = [register.file for register in instruction.reads]
    if not files:
        return 2
    if all(register.file[0] == "U" for register in (*instruction.reads, *instruction.writes)):
        return crossed if files.count("UR") > 1 else CROSSED_FROM
    opcode, layout = instruction.opcode, instruction.variant.form.layout
    if opcode in _GUARDED or (not set(layout) & set("#U") and (compiled or opcode in _SUBTLE)):
        return CASES // LANES
    if opcode == "FSWZADD":
        return 2
    if "MMA" in opcode or "UR" in files:
        return 8
    return crossed // LANES if compiled or files.count("R") > 1 or "#" not in layout else 4


def select(cubins: Iterable[Path]) -> list[Probe]:
    """`cubins` hold compiled code, whose combinations come first."""
    probes: dict[str, Probe] = {}
    tabled = (instruction for mnemonic in MNEMONICS for instruction in _from_tables(mnemonic))
    for instructions, compiled in (_from_compilers(cubins), True), (tabled, False):
        for instruction in instructions:
            if instruction and instruction.writes:
                text = instruction.text() + instruction.hidden
                guarded = instruction.opcode in _GUARDED and instruction.variant.form.guard == "P"
                for each in (text, f"@P6 {text}") if guarded else (text,):
                    probes.setdefault(each, Probe(each, _warps(instruction, compiled=compiled)))
    witnesses = {_rejection(probe): probe for probe in reversed(probes.values())}
    return [probe for probe in probes.values() if probe.rejected_kind is None or witnesses[_rejection(probe)] is probe]


def _rejection(probe: Probe) -> tuple[object, ...]:
    """A fault costs half a second, so a kind that is expected to fault gets one probe for each set of types."""
    types = [modifier for modifier in probe.instruction.modifiers if re.match(r"(B?F|TF|E)\d|FTZ|SAT$", modifier)]
    return probe.rejected_kind, probe.instruction.opcode, *types
