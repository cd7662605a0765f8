import re

import pytest

from tools.differential import all_forms
from warpsmith import decode, encode
from warpsmith.isa import InstructionSet, instruction_set
from warpsmith.isa.control import PLAIN_CONTROL
from warpsmith.isa.table import FOLDER, Table, pack, table_path
from warpsmith.targets import ARCHITECTURES

PLAIN = "[B------:R-:W-:-:S01]"


def test_a_table_records_its_origin_and_packs_to_the_same_content(architecture):
    isa = instruction_set(architecture)
    assert re.fullmatch(r"13\.\d+\.\d+", isa.table.origin["nvdisasm"])
    again = Table(pack(all_forms(isa), isa.table.origin))
    for mnemonic in isa.table.mnemonics:
        assert repr(again.forms(mnemonic)) == repr(isa.table.forms(mnemonic))


def test_the_tables_are_small():
    assert sum(path.stat().st_size for path in FOLDER.glob("*.zip")) < 20_000_000


def test_only_the_mnemonics_in_use_are_loaded():
    table = Table(table_path(ARCHITECTURES[90]).read_bytes())
    isa = InstructionSet(table, "sm_90")
    assert isa.decode(isa.encode("FADD R0, R1, R2", PLAIN_CONTROL)).opcode == "FADD"
    assert table.forms.cache_info().currsize == 1


def test_a_predicate_operand_is_one_register(architecture):
    """A branch is measured under a guard, which must not count as part of its operand."""
    for form in all_forms(instruction_set(architecture)):
        for field, role in zip(form.fields, form.roles, strict=False):
            assert not field.kind.endswith("P") or max(map(max, role.accesses.values())) <= 1


@pytest.mark.parametrize(
    ("arch", "text"),
    [
        ("sm_75", "HMMA.1688.F32 R0, R4, R6, R0"),
        ("sm_75", "@!P1 BRA !P2, 0x100"),
        ("sm_80", "LDGSTS.E.BYPASS.128 [R1], [R2.64] (*desc=UR6*)"),
        ("sm_86", "LDSM.16.MT88.4 R4, [R0+UR4+0x200]"),
        ("sm_89", "QMMA.16832.F32.E4M3.E5M2 R0, R4.ROW, R8.COL, R0"),
        ("sm_90a", "HGMMA.64x256x16.F32.BF16 R24, gdesc[UR4].tnspB, R24, gsb0"),
        ("sm_90", "UTMALDG.5D.MULTICAST [UR8], [UR4], UR6"),
        ("sm_90", "SYNCS.PHASECHK.TRANS64.TRYWAIT P0, [UR4+0x8], R2"),
        ("sm_100f", "UTCHMMA.2CTA gdesc[UR4], gdesc[UR6], tmem[UR10], tmem[UR8], idesc[UR9], UP0"),
        ("sm_103a", "LDTM.x32 R4, tmem[UR4+0x20]"),
        ("sm_103", "FFMA2 R0, R2.F32x2.HI_LO, R4.F32, R6.F32x2.HI_LO"),
        ("sm_110", "STTM.x4 tmem[UR4], R8"),
        ("sm_120", "UFRND.FLOOR UR8, UR4"),
        ("sm_121", "MOV.64 R2, 0x123456789a"),
    ],
)
def test_each_generations_own_instructions(arch, text):
    assert decode(encode(f"{PLAIN} {text} ;", arch), arch) == f"{PLAIN} {text} ;"


def test_a_single_carry_is_the_first_of_the_two(architecture):
    """nvdisasm prints either alike, but the second means that the sum carried twice."""
    first_carry = 0b111 << 81
    preferred = {}
    for mnemonic in ("IADD3", "UIADD3"):
        for form in instruction_set(architecture).table.forms(mnemonic):
            if [field.kind[-1] for field in form.fields[:3]] in (["R", "P", "R"], ["R", "P", "t"]):
                preferred.setdefault((form.bits & 0xFFF, form.layout, form.marks), form)
    assert all(form.fields[1].mask == first_carry for form in preferred.values())


def test_the_hidden_descriptor_is_shown_read_and_defaulted():
    isa = instruction_set(ARCHITECTURES[86])
    plain = isa.decode(isa.encode("LDG.E R0, [R2.64]", PLAIN_CONTROL))
    other = isa.decode(isa.encode("LDG.E R0, [R2.64] (*desc=UR10*)", PLAIN_CONTROL))
    assert (plain.hidden, other.hidden, plain.text()) == (" (*desc=UR4*)", " (*desc=UR10*)", other.text())
    assert [str(register) for register in other.reads] == ["R2", "R3", "UR10", "UR11"]
    with pytest.raises(ValueError, match="multiple of 2"):
        isa.encode("LDG.E R0, [R2.64] (*desc=UR5*)", PLAIN_CONTROL)
    with pytest.raises(ValueError, match="does not fit"):
        isa.encode("LDS R0, [R2] (*desc=UR4*)", PLAIN_CONTROL)


def test_an_operand_that_follows_from_another_must_agree():
    with pytest.raises(ValueError, match="write UR9"):
        encode(f"{PLAIN} UTCHMMA gdesc[UR4], gdesc[UR6], tmem[UR10], tmem[UR8], idesc[UR12], UP0 ;", "sm_100")
