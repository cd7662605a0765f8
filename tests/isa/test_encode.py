import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from warpsmith import InputError, decode, encode
from warpsmith.isa import CONTROL_MASK, EncodingError, format_control, instruction_set, parse_control
from warpsmith.isa.control import PLAIN_CONTROL
from warpsmith.targets import ARCHITECTURES

PLAIN = "[B------:R-:W-:-:S01]"


def sm_90(text):
    return encode(f"{PLAIN} {text} ;", "sm_90")


def instruction(text):
    isa = instruction_set(ARCHITECTURES[90])
    return isa.decode(isa.encode(text, PLAIN_CONTROL))


@pytest.mark.parametrize(
    ("typed", "clean"),
    [
        ("fadd.ftz r0,-|r1|,r2", "FADD.FTZ R0, -|R1|, R2"),
        ("FADD.FTZ.RZ\tR0 , R1 , 1.50", "FADD.FTZ.RZ R0, R1, 1.5"),
        ("FADD R0, R1, 0f3FC00000", "FADD R0, R1, 1.5"),
        ("FMUL R0, R1, 0.1", "FMUL R0, R1, 0.10000000149011611938"),
        ("IADD3 R0, R1, 16, RZ", "IADD3 R0, R1, 0x10, RZ"),
        ("IADD3 R0, R1, 0xFFFFFFFF, RZ", "IADD3 R0, R1, -0x1, RZ"),
        ("IADD3 R0, PT, PT, R1, R2, RZ", "IADD3 R0, R1, R2, RZ"),
        ("MOV R0, -1", "MOV R0, 0xffffffff"),
        ("IMAD.U32 R0, RZ, RZ, R1", "IMAD.MOV.U32 R0, RZ, RZ, R1"),
        ("LDS R0, [ R2 + 0x0 ]", "LDS R0, [R2]"),
        ("LDS R0, [R2-0x10]", "LDS R0, [R2+-0x10]"),
        ("@ ! p1 ldg.e r0, DESC[ur4][r2.64]", "@!P1 LDG.E R0, desc[UR4][R2.64]"),
        ("@PT NOP", "NOP"),
        ("s2r r0, sr_tid.x /* the lane */", "S2R R0, SR_TID.X"),
    ],
)
def test_other_spellings_give_the_same_bits(typed, clean):
    assert decode(sm_90(typed), "sm_90") == f"{PLAIN} {clean} ;"


@pytest.mark.parametrize(
    ("text", "culprit", "message"),
    [
        ("FADX R0, R1, R2", "FADX", "no instruction FADX(.|\n)*FADD"),
        ("@P0 FADD.FZT R0, R1, R2", ".FZT", r"does not take \.FZT(.|\n)*\.FTZ"),
        ("FADD R0, R1", "R0", "no form with these operands(.|\n)*FADD <R>, <R>, <R>"),
        ("FADD R0, ~R1, R2", "~", "does not take ~ on operand 2"),
        ("FADD.RZ.RM R0, R1, R2", "FADD", "these modifiers together"),
        ("FADD.RZ.FTZ R0, R1, R2", "FADD", "in this order(.|\n)*FADD.FTZ.RZ R0, R1, R2"),
        ("FADD R0, R1, 0x3f800000", "0x3f800000", "floating-point number belongs here"),
        ("FADD R0, R1, 1e39", "1e39", "too large"),
        ("DADD R0, R2, 0.1", "0.1", "cannot be held exactly"),
        ("IADD3 R0, R1, 1.5, RZ", "1.5", "an integer belongs here"),
        ("IADD3 R0, R1, 0x100000000, RZ", "0x100000000", "does not fit"),
        ("LDS R0, [R1+0x800000]", "0x800000", "holds -0x800000 to 0x7fffff"),
        ("MOV R0, c[0x0][0x211]", "0x211", "steps of 4"),
        ("MOV R255, R0", "R255", "use R0 to R254, or RZ"),
        ("@P7 NOP", "P7", "use P0 to P6, or PT"),
        ("@P0 UMOV UR4, UR5", "P0", "@UP0"),
        ("DADD R0, R3, R4", "R3", "64-bit operand.*multiple of 2"),
        ("LDG.E.128 R6, desc[UR4][R2.64]", "R6", "128-bit operand.*multiple of 4"),
        ("LDG.E.128 R252, desc[UR4][R2.64]", "R252", "would reach RZ"),
        ("IMAD.MOV.U32 R0, R1, R2, R3", "IMAD", "it is: IMAD.U32 R0, R1, R2, R3"),
        ("MOV R0, R1 $", "$", "unexpected"),
        ("MOV R0, R1 (*what=1*)", "(*", "unknown annotation"),
        ("FADD R0, R1, 1 (*bits[32:63]=0x7fc00000*)", "(*", "annotation does not fit"),
    ],
)
def test_refusals_point_at_the_cause(text, culprit, message):
    with pytest.raises(EncodingError) as refusal:
        instruction(text)
    assert re.search(message, str(refusal.value))
    assert refusal.value.column == text.index(culprit)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("[B------:R-:W-:-:S12] NOP ;", "stall of 12 is illegal without Y"),
        ("[B------:R-:W-:Y:S16] NOP ;", "at most 15"),
        ("[B1-----:R-:W-:-:S01] NOP ;", "wait slot 0"),
        ("[B------:R-:W6:-:S01] NOP ;", "not a control code"),
        ("[B------:R-:W0:-:S01] STS [R0], R1 ;", "cannot signal write scoreboard"),
        ("[B------:R-:W-:Y:S00] FADD R0, R1.reuse, R2 ;", "reuse is illegal"),
        ("NOP ;", "no control code"),
        (f"{PLAIN} NOP ; NOP ;", "one instruction"),
    ],
)
def test_illegal_control_codes(line, message):
    with pytest.raises(ValueError, match=message):
        encode(line, "sm_90")


@pytest.mark.parametrize(
    ("text", "reads", "writes"),
    [
        ("@P1 IMAD.WIDE R2, R5, R6, R8", "P1 R5 R6 R8 R9", "R2 R3"),
        ("IADD3.X R0, P0, R1, RZ, RZ, P2, !PT", "R1 P2", "R0 P0"),
        ("STG.E.128 desc[UR4][R2.64], R8", "UR4 UR5 R2 R3 R8 R9 R10 R11", ""),
        ("R2P PR, R4, 0x6", "R4", "P1 P2"),
        ("P2R R0, PR, RZ, 0x9", "P0 P3", "R0"),
        ("BSSY B1, 0x40", "", "B1"),
        ("BSYNC B1", "B1", ""),
        ("RET.REL.NODEC R20 0x0", "R20 R21", ""),
    ],
)
def test_roles(text, reads, writes):
    found = instruction(text)
    assert (" ".join(map(str, found.reads)), " ".join(map(str, found.writes))) == (reads, writes)


def test_the_order_of_types_has_a_meaning():
    for text in ("F2F.F64.F32 R2, R4", "F2F.F32.F64 R2, R4"):
        assert instruction(text).text() == text
        assert not instruction(text).hidden


def test_the_highest_register_counts_an_operands_width():
    assert instruction("HGMMA.64x128x16.F32 R24, gdesc[UR4], R24").highest_register == 24 + 63
    assert instruction("MOV RZ, 0x1").highest_register == -1


def test_a_nans_payload_is_kept_in_an_annotation():
    data = sm_90("FADD R0, R1, 0f7FC00123")
    assert decode(data, "sm_90") == f"{PLAIN} FADD R0, R1, +QNAN (*bits[32:63]=0x7fc00123*) ;"
    assert encode(decode(data, "sm_90").replace("R1", "R7"), "sm_90") == sm_90("FADD R0, R7, 0f7FC00123")


def test_a_branch_target_is_relative_to_the_address():
    isa = instruction_set(ARCHITECTURES[90])
    word = isa.encode("BRA 0x40", PLAIN_CONTROL, address=0x100)
    (target,) = isa.decode(word).numbers
    assert (target.value, target.relative) == (-0xC0, True)
    assert isa.decode(word).text(0x200) == "BRA 0x140"
    assert isa.decode(word).text(symbols={target.index: "`(top)"}) == "BRA `(top)"
    assert isa.with_number(word, target.index, 0x20) == isa.encode("BRA 0x20", PLAIN_CONTROL)


def test_an_omitted_zero_can_be_shown():
    isa = instruction_set(ARCHITECTURES[90])
    (offset,) = instruction("LDS R0, [R2+0x10]").numbers
    assert isa.decode(isa.encode("LDS R0, [R2]", PLAIN_CONTROL), showing=offset.mask).text() == "LDS R0, [R2+0x0]"


def test_bad_arguments():
    with pytest.raises(InputError, match="16 bytes, not 3"):
        decode(b"abc", "sm_90")
    with pytest.raises(InputError, match="unknown architecture"):
        encode(f"{PLAIN} NOP ;", "banana")


@settings(derandomize=True, deadline=None)
@given(st.integers(0, (1 << 128) - 1))
def test_control_codes_round_trip(word):
    text = format_control(word)
    if "6" not in text[8:13]:
        assert parse_control(text) == word & CONTROL_MASK


@settings(derandomize=True, deadline=None)
@given(st.binary(min_size=16, max_size=16))
def test_any_bytes_round_trip(data):
    assert encode(decode(data, "sm_90"), "sm_90") == data


PIECES = [
    *("FADD", "IMAD", "LDG.E", "TEX", "BRA", ".MOV", ".64", ".reuse", "R1", "RZ", "UR4", "P0", "PT", "B0", "desc", "c"),
    *("0x10", "-1", "1.5", "1e999", "0f00000000", "+QNAN", "9" * 40, "(*", "*)", "(*desc=UR4*)", "(*bits[3]=1*)", "%s"),
    *"@!~|[]+-,{}%é\ue000\ue001\0\n ",
]


@settings(derandomize=True, deadline=None, max_examples=1500)
@given(st.sampled_from(["", "FADD R0, ", "LDG.E R0, ", "@P0 "]), st.lists(st.sampled_from(PIECES), max_size=10))
def test_any_text_is_encoded_or_cleanly_refused(start, pieces):
    try:
        data = sm_90(start + "".join(pieces))
    except InputError as error:
        assert str(error)
    else:
        assert encode(decode(data, "sm_90"), "sm_90") == data
