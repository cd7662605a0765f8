"""Listings in CuAssembler's syntax, made here from nvdisasm's output, must give what Warpsmith's own listings give."""

import re

import pytest

from tests.program.support import (
    NOP,
    assembled,
    built,
    cuassembler_listing,
    edited,
    listings,
    with_nops,
)
from warpsmith import InputError, assemble
from warpsmith.binary import Cubin
from warpsmith.program import lift, lower
from warpsmith.program.cuassembler import parse_foreign

each_build = pytest.mark.parametrize(
    ("arch", "flag"),
    [
        ("sm_75", "-lineinfo"),
        ("sm_80", "-lineinfo"),
        ("sm_90", "-lineinfo"),
        ("sm_90", "-rdc=true"),
    ],
)


def foreign(text, base):
    return Cubin.parse(lower(parse_foreign(text, "old.cuasm", base)[0]), "new.cubin")


def without_offsets(text):
    return re.sub(r"/\*[0-9a-f]{4}\*/", "", text)


def changed(text, function, pattern, replacement):
    head, start, rest = text.partition(f"\n.text.{function}:\n")
    rest, count = re.subn(pattern, replacement, rest, count=1, flags=re.MULTILINE)
    assert count
    return head + start + rest


@each_build
def test_no_edit_gives_the_same_file(arch, flag):
    base = built(arch, flag)
    text = cuassembler_listing(base)
    assert foreign(text, base).to_bytes() == base.to_bytes()
    assert foreign(without_offsets(text), base).to_bytes() == base.to_bytes()


@each_build
def test_everything_follows_an_insertion(arch, flag):
    base = built(arch, flag)
    text, ours = with_nops(cuassembler_listing(base)), with_nops(listings(base).cuasm)
    # nvdisasm's text has no label for a return, so what is added after a CALL runs on return.
    for label in re.findall(r"MOV R\d+, `\((\.L_\w+)\)", ours):
        ours = ours.replace(f"{NOP}\n{label}:\n", f"{label}:\n{NOP}\n")
    expected = assembled(ours)
    assert foreign(text, base).to_bytes() == expected.to_bytes()
    bare = foreign(without_offsets(text), base)
    for name, section in expected.code.items():
        assert bare.elf.contents(bare.code[name]) == expected.elf.contents(section)
        assert bare.function_attributes(name) == expected.function_attributes(name)


@pytest.mark.parametrize("strip", [str, without_offsets])
def test_an_edit_in_place(strip):
    text = strip(changed(cuassembler_listing(built()), "add", "FADD", "FMUL"))
    assert foreign(text, built()).to_bytes() == edited("add", "FADD", "FMUL").to_bytes()


@pytest.mark.parametrize("arch", ["sm_80"])
def test_descriptors_may_be_shown_or_hidden(arch):
    base = built(arch)
    shown = cuassembler_listing(base, show_descriptors=True)
    assert shown.count("desc[") > cuassembler_listing(base).count("desc[")
    assert foreign(shown, base).to_bytes() == base.to_bytes()
    load = "[B------:R-:W0:-:S01] LDG.E R9, [R2.64] ;"
    new = foreign(changed(cuassembler_listing(base), "prints", r"^.*EXIT", rf"{load}\n\g<0>"), base)
    with pytest.raises(InputError, match="not clear which descriptor"):
        foreign(changed(cuassembler_listing(base), "indirect", r"^.*EXIT", rf"{load}\n\g<0>"), base)
    code = lift(new, ["prints"]).functions["prints"].statements()
    assert len({found.instruction.hidden for found in code if "desc" in found.instruction.hidden}) == 1


def test_a_return_address_may_be_corrected_by_hand_but_not_lost():
    text = cuassembler_listing(built())
    grown = changed(text, "calls", r"\A", NOP + "\n")
    move = r"MOV (R\d+), (0x\w+)(?=.*\n(?:.*\n)?.*CALL)"
    corrected = changed(grown, "calls", move, lambda found: f"MOV {found[1]}, {int(found[2], 16) + 16:#x}")
    assert foreign(corrected, built()).to_bytes() == foreign(grown, built()).to_bytes()
    with pytest.raises(InputError, match="not clear which call"):
        foreign(changed(grown, "calls", move, r"MOV \1, 0x7770"), built())
    with pytest.raises(InputError, match="sets a return address, and was not found"):
        foreign(changed(grown, "calls", move, r"IMAD.MOV.U32 \1, RZ, RZ, \2"), built())


def test_a_marked_instruction_that_cannot_be_traced_is_refused():
    text = without_offsets(
        changed(cuassembler_listing(built()), "spills", r"STL(\S*) \[R1", rf"NOP ;\n{NOP[:21]} STL\1 [R2")
    )
    with pytest.raises(InputError, match="more than its text shows"):
        foreign(text, built())


def test_a_moved_jump_table_needs_its_labels():
    text = re.sub(r'\(\*"BRANCH_TARGETS.*\*\)', "", cuassembler_listing(built()))
    assert foreign(text, built()).to_bytes() == built().to_bytes()
    with pytest.raises(InputError, match="no BRANCH_TARGETS"):
        foreign(with_nops(text), built())


def test_an_offset_label_marks_a_new_instruction():
    label = ".CUASM_OFFSET_LABEL.add.EIATTR_INT_WARP_WIDE_INSTR_OFFSETS.#:"
    vote = "[B------:R-:W-:-:S01] VOTEU.ANY UR8, UPT, PT"
    new = foreign(changed(cuassembler_listing(built()), "add", r"\A", f"{label}\n{vote} ;\n"), built())
    assert new.to_bytes() == edited("add", r"^\.text.*:$", rf'\g<0>\n{vote} (*"INT_WARP_WIDE"*) ;').to_bytes()


def test_the_base_is_found_beside_it_and_mistakes_keep_their_lines(tmp_path):
    text = cuassembler_listing(built())
    (listing := tmp_path / "old.cuasm").write_text(text)
    with pytest.raises(InputError, match="--base"):
        assemble(listing, output_dir=tmp_path)
    (tmp_path / "old.cubin").write_bytes(built().to_bytes())
    assert not assemble(listing, output_dir=tmp_path).changed
    listing.write_text(text.replace("FADD", "FADDD", 1))
    with pytest.raises(InputError, match=rf"old\.cuasm:{text[: text.index('FADD')].count(chr(10)) + 1}:"):
        assemble(listing, output_dir=tmp_path)
    listing.write_text(re.sub(r"(__elf_flags\s+)\w+", r"\g<1>0x4b054b", text))
    with pytest.raises(InputError, match="another architecture"):
        assemble(listing, output_dir=tmp_path)
