"""Edits that users make, and the ones that must be refused."""

import re
import struct

import pytest

from tests.program.support import (
    INSTRUCTION,
    NOP,
    assembled,
    attribute,
    bodies,
    built,
    edited,
    elf_dump,
    inserted,
    instructions,
    listings,
    nvdisasm,
)
from warpsmith.binary import Cubin
from warpsmith.binary.attributes import Attribute, write_attributes
from warpsmith.binary.elf import HEADER, SYMBOL
from warpsmith.diagnostics import SourceError
from warpsmith.program import lift
from warpsmith.program.sources import source_lines
from warpsmith.targets import ARCHITECTURES

GROUPS = "_Z6groupsPKfPfi"
WEAK_FUNCTION = 0x22


def code(cubin, function):
    return instructions(nvdisasm(cubin))[function]


def with_section(cubin, name, data):
    return Cubin.parse(cubin.elf.rewritten({cubin.elf.by_name[name].number: data}, {}), "changed.cubin")


@pytest.mark.parametrize("arch", ["sm_86", "sm_90"])
@pytest.mark.parametrize(("function", "text"), [("rotate", "SHF.L.W"), ("evict_last", "LDG.E.EL.128")])
def test_an_unusual_instruction_round_trips(arch, function, text):
    listing = listings(built(arch), function).cuasm
    assert text in listing
    assert assembled(listing).to_bytes() == built(arch).to_bytes()


def test_an_add_with_carry_takes_another_guard_and_other_registers():
    text = "@!P3 IADD3.X R20, P2, R21, R22, RZ, P1, !PT"
    cubin = edited("wide_add", r"IADD3\.X [^;]*", text)
    assert text.replace(" ", "") in code(cubin, "wide_add").values()


def test_an_edit_in_place_changes_only_its_instruction():
    before, after = built().to_bytes(), edited("add", "FADD ", "FMUL ").to_bytes()
    assert len({at // 16 for at, (old, new) in enumerate(zip(before, after, strict=True)) if old != new}) == 1


def test_both_exits_move_with_an_insertion():
    before = attribute(built(), "exits", "EXIT_INSTR_OFFSETS")
    assert len(before) == 2
    assert attribute(inserted("exits", "NOP"), "exits", "EXIT_INSTR_OFFSETS") == [offset + 16 for offset in before]


def test_a_new_exit_is_listed_and_a_deleted_one_is_not():
    (before,) = attribute(built(), "add", "EXIT_INSTR_OFFSETS")
    assert attribute(inserted("add", "@P0 EXIT"), "add", "EXIT_INSTR_OFFSETS") == [0, before + 16]
    last = attribute(built(), "exits", "EXIT_INSTR_OFFSETS")[-1]
    assert attribute(edited("exits", r"^.*@P0 EXIT.*\n", ""), "exits", "EXIT_INSTR_OFFSETS") == [last - 16]


def test_a_label_that_only_a_predicated_branch_uses_is_listed():
    text = listings(built(), "loop").cuasm
    labels = re.findall(r"@!?P\d BRA `\((\S+)\)", text)
    assert labels
    assert all(f"\n{label}:\n" in text for label in labels)


def test_a_new_loop():
    loop = f"{NOP}\nagain: {NOP}\n[B------:R-:W-:-:S05] @P1 BRA `(again) ;\n[B------:R-:W-:-:S05] BRA `(on) ;\non:"
    new = code(edited("add", r"^\.text\.add:", rf"\g<0>\n{loop}"), "add")
    assert (new[0x20], new[0x30]) == ("@P1BRA`(<0010>)", "BRA`(<0040>)")


@pytest.mark.parametrize("text", ["MOV R0, 0x1ffffffff", "LDG.E.64 R3, desc[UR4][R2.64]", "MOV R253, RZ"])
def test_an_operand_that_does_not_fit_is_refused_with_its_line(text):
    with pytest.raises(SourceError) as raised:
        inserted("add", text)
    assert [problem.line for problem in raised.value.problems] == [5]


@pytest.mark.parametrize("arch", ["sm_75", "sm_90"])
@pytest.mark.parametrize(("text", "count"), [("MOV R40, RZ", 43), ("CS2R R40, SRZ", 44)])
def test_a_higher_register_raises_the_count(arch, text, count):
    cubin = inserted("add", text, cubin=built(arch))
    assert re.search(rf"function: add\(\w+\)\s+register count: {count}\b", elf_dump(cubin))
    assert cubin.code["add"].info >> 24 == (count if built(arch).code["add"].info >> 24 else 0)


def test_the_counts_fall_again():
    grown = inserted("add", "MOV R40, RZ", "BAR.SYNC.DEFER_BLOCKING 0x5")
    assert attribute(grown, "add", "NUM_BARRIERS") == [6]
    assert edited("add", r"^.*R40.*\n.*BAR.*\n", "", grown).kernels["add"] == built().kernels["add"]


def test_a_kernel_gets_the_registers_of_a_function_that_it_calls():
    kernels = inserted("_Z6scaledf", "MOV R90, RZ", cubin=built("sm_90", "-G")).kernels
    assert kernels["calls"].registers == kernels["indirect"].registers == 93
    assert kernels["add"] == built("sm_90", "-G").kernels["add"]


def test_a_mark_is_copied_and_deleted_with_its_line():
    before = attribute(built(), GROUPS, "COOP_GROUP_INSTR_OFFSETS")
    line = r'^.*"COOP_GROUP.*\n'
    copied = edited(GROUPS, line, r"\g<0>\g<0>")
    assert attribute(copied, GROUPS, "COOP_GROUP_INSTR_OFFSETS") == [before[0], *(at + 16 for at in before)]
    assert len(attribute(copied, GROUPS, "COOP_GROUP_MASK_REGIDS")) == len(before) + 1
    assert (attribute(edited(GROUPS, line, ""), GROUPS, "COOP_GROUP_INSTR_OFFSETS") or []) == [
        at - 16 for at in before[1:]
    ]


@pytest.mark.parametrize("comments", [True, False])
def test_a_moved_instruction_keeps_its_source_line(comments):
    def lines(cubin):
        found, source = {}, None
        for line in bodies(nvdisasm(cubin, "-g"))["exits"].splitlines():
            source = line if "//##" in line else source
            if (match := INSTRUCTION.match(line)) and not match[2].startswith(("BRA", "NOP")):
                found[match[2]] = source
        return found

    text = listings(built(), "exits").cuasm
    line = re.findall(r"^.* F(?:FMA|MUL|ADD) .*\n", text, re.MULTILINE)[-1]
    text = text.replace(line, "").replace(".text.exits:\n", f".text.exits:\n{line}")
    cubin = assembled(text if comments else re.sub(r"/\*\w+\*/", "", text))
    assert source_lines(cubin)["exits"][0] != source_lines(built())["exits"][0]
    assert lines(cubin) == lines(built())


def test_a_jump_table_takes_other_labels_but_not_another_length():
    pattern = r"JUMP_TABLE (\w+), ([\w.]+), ([\w.]+)"
    at = int(re.search(pattern, listings(built(), "jump").cuasm)[1], 16)
    before, after = (
        struct.unpack_from("<II", cubin.elf.contents(cubin.constants_section("jump")), at)
        for cubin in (built(), edited("jump", pattern, r"JUMP_TABLE \1, \3, \2"))
    )
    assert after == before[::-1] != before
    with pytest.raises(SourceError, match="no jump table of"):
        edited("jump", pattern, r"JUMP_TABLE \1, \2")


@pytest.mark.parametrize(
    ("function", "pattern", "replacement", "message"),
    [
        ("jump", r'\(\*"JUMP_TABLE.*', f";\n{NOP}", "lost its JUMP_TABLE"),
        ("loop", r"BRA `.*", f"BRA 0x40 ;\n{NOP}", "this code offset is a number"),
        ("calls", r"^\$calls.*:\n", "", r"label \$calls"),
        ("add", r"(?s)(?<=add:\n).*(?=\n// The original)", "", "has no instructions"),
    ],
)
def test_an_edit_that_would_leave_a_stale_offset_is_refused(function, pattern, replacement, message):
    with pytest.raises(SourceError, match=message):
        edited(function, pattern, replacement)


def test_a_return_address_written_as_a_number_is_refused_once_code_moves():
    sass, cuasm = listings(built(), "calls")
    line = re.search(r"^.*/\*(\w+)\*/ +MOV R\d+, `.*$", cuasm, re.MULTILINE)
    numeric = re.search(rf"^.*/\*{line[1]}\*/.*$", sass, re.MULTILINE)[0]
    assert assembled(cuasm.replace(line[0], numeric)).to_bytes() == built().to_bytes()
    with pytest.raises(SourceError, match="this code offset is a number"):
        assembled(cuasm.replace(line[0], f"{numeric}\n{NOP}"))


def test_an_unknown_attribute_allows_only_edits_in_place():
    attributes = [*built().function_attributes("add"), Attribute.of_words(0xEE, [0x20])]
    cubin = with_section(built(), ".nv.info.add", write_attributes(attributes))
    assert edited("add", "FADD ", "FMUL ", cubin).function_attributes("add") == attributes
    with pytest.raises(SourceError, match="code cannot move in add: its attribute 0xee"):
        inserted("add", "NOP", cubin=cubin)


def test_an_unreadable_word_survives_a_move():
    word = 0x000FC0000000000000000000000071FF
    cubin = edited("add", r"^.*FADD.*", f".inst {word:#034x} ;")
    assert f".inst {word:#034x} ;" in listings(cubin, "add").sass
    assert word in [
        statement.word for statement in lift(inserted("add", "NOP", cubin=cubin)).functions["add"].statements()
    ]


def test_nameless_symbols_and_their_relocations_are_kept_by_number():
    base = built("sm_90", "-rdc=true")
    table = bytearray(base.elf.contents(base.elf.symbol_table))
    for symbol in base.elf.symbols:
        if symbol.name in ("counter", "pointers"):
            struct.pack_into("<I", table, symbol.number * SYMBOL.size, 0)
    cubin = with_section(base, ".symtab", bytes(table))
    assert assembled(listings(cubin).cuasm).to_bytes() == cubin.to_bytes()
    before = cubin.code_relocations(GROUPS)
    assert "" in [cubin.elf.symbols[row.symbol].name for row in before]
    after = inserted(GROUPS, "NOP", cubin=cubin).code_relocations(GROUPS)
    assert sorted(after) == sorted(row._replace(offset=row.offset + 16) for row in before)


def test_a_weak_subroutine_stays_weak_in_a_file_with_no_program_headers():
    elf = built().elf
    image = bytearray(elf.image[: elf.header.phoff])
    HEADER.pack_into(image, 0, *elf.header._replace(phoff=0, phnum=0))
    number = next(symbol.number for symbol in elf.symbols if symbol.name.startswith("$__internal"))
    image[elf.symbol_table.offset + number * SYMBOL.size + 4] = WEAK_FUNCTION
    cubin = Cubin.parse(bytes(image), "bare.cubin")
    grown = inserted("calls", "NOP", cubin=cubin)
    assert re.search(r"\.weak\s+\$__internal", nvdisasm(grown))
    assert (grown.elf.header.phoff, grown.elf.segments) == (0, [])


def test_an_operand_can_name_another_symbol():
    base = built("sm_90", "-rdc=true")
    cubin = edited(GROUPS, r"32@lo\(counter\)", "32@lo((pointers + 0x8))", base)
    assert any(text.endswith("32@lo((pointers+0x8))") for text in code(cubin, GROUPS).values())
    with pytest.raises(SourceError, match="no symbol named nothing"):
        edited(GROUPS, r"32@lo\(counter\)", "32@lo(nothing)", base)


@pytest.mark.parametrize("arch", [row.name for row in ARCHITECTURES.values()])
def test_every_architecture_round_trips_with_every_offset_lifted(arch):
    assert assembled(listings(built(arch)).cuasm).to_bytes() == built(arch).to_bytes()
    assert not any(function.obstacles for function in lift(built(arch)).functions.values())
