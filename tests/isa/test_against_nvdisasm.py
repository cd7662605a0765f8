"""nvdisasm is the oracle for every table."""

import random
import struct

from tools.differential import compiled_role_disagreements, drawn_role_disagreements, text_disagreements
from tools.learn.catalogue import compile_catalogue
from tools.learn.oracle import disassemble
from warpsmith import decode, encode
from warpsmith.isa import CONTROL_MASK, WORD_BYTES, instruction_set, words_in
from warpsmith.isa.control import PLAIN_CONTROL
from warpsmith.targets import ARCHITECTURES


def words_of(cubin):
    return [word for section in cubin.code.values() for word in words_in(cubin.elf.contents(section))]


def squeezed(text):
    return "".join(text.split())


def test_random_operands_of_every_form_are_read_back(architecture):
    count, failures = text_disagreements(architecture, draws=3)
    assert count > 4000
    assert failures == []


def test_operand_roles_of_random_instructions(architecture):
    count, failures = drawn_role_disagreements(architecture, every=2)
    assert count > 400
    assert failures == []


def test_compiled_code_has_nvdisasms_text_and_roles(architecture, tmp_path):
    cubin = compile_catalogue(architecture, every=11)
    isa, words = instruction_set(architecture), words_of(cubin)
    for index, (word, theirs) in enumerate(zip(words, disassemble(words, architecture), strict=True)):
        instruction, address = isa.decode(word), index * WORD_BYTES
        assert squeezed(instruction.text(address)) == squeezed(theirs)
        assert isa.encode(instruction.text(address) + instruction.hidden, word & CONTROL_MASK, address) == word
    (tmp_path / "seeds.cubin").write_bytes(cubin.to_bytes())
    count, failures = compiled_role_disagreements(tmp_path / "seeds.cubin")
    assert count > 0.9 * len(words)  # nvdisasm leaves out the padding.
    assert failures == []


def test_a_damaged_word_is_raw_or_has_nvdisasms_text(architecture):
    """Whatever we claim to read, nvdisasm reads the same; and every word survives the round trip."""
    chance, isa = random.Random(1), instruction_set(architecture)
    compiled = words_of(compile_catalogue(architecture, every=41))
    words = [chance.choice(compiled) ^ 1 << chance.randrange(128) ^ 1 << chance.randrange(128) for _ in range(6000)]
    known = 0
    for index, (word, theirs) in enumerate(zip(words, disassemble(words, architecture), strict=True)):
        data = word.to_bytes(WORD_BYTES, "little")
        assert encode(decode(data, architecture.name), architecture.name) == data
        if instruction := isa.decode(word):
            known += 1
            assert squeezed(instruction.text(index * WORD_BYTES)) == squeezed(theirs or "illegal"), hex(word)
    assert known > len(words) / 2


def test_imad_aliases():
    isa = instruction_set(ARCHITECTURES[90])
    factors = ["RZ", "R6", "UR4", "URZ", "c[0x0][0x10]", "0x0", "0x3", "-0x1", *(hex(1 << n) for n in range(32))]
    words = [
        isa.encode(f"IMAD{kind} R0, {a}, {b}, {c}", PLAIN_CONTROL)
        for kind in ("", ".U32", ".HI", ".WIDE")
        for a in ("RZ", "R2")
        for b in factors
        for c in ("RZ", "-RZ", "R4")
    ]
    theirs = disassemble(words, ARCHITECTURES[90])
    assert [isa.decode(word).text() for word in words] == theirs
    assert [isa.encode(text, PLAIN_CONTROL) for text in theirs] == words
    assert {text.split()[0] for text in theirs} >= {"IMAD.MOV", "IMAD.IADD", "IMAD.SHL.U32"}


def test_float_immediates_at_the_edges():
    isa = instruction_set(ARCHITECTURES[90])
    values = [0.0, -0.0, 1e-45, 1.17549435e-38, 1e-5, 1e-4, 0.1, 999999936.0, 1e9, -1e9, 3.4028235e38, float("inf")]
    patterns = [struct.unpack("<I", struct.pack("<f", value))[0] for value in values]
    patterns += [0x7FC00000, 0x7FFFFFFF, 0xFFC00000, 0x7F800001, 0xFF800000, 0x7C007E00, 0x8000FC01, 0x41CDCD65]
    lines = ["FADD R0, R1, 0", "DADD R0, R2, 0", "HADD2 R0, R1, 0, 0", "HFMA2.BF16_V2 R0, R1, 0, 0, R2"]
    words = [isa.encode(line, PLAIN_CONTROL) | pattern << 32 for line in lines for pattern in patterns]
    for word, theirs in zip(words, disassemble(words, ARCHITECTURES[90]), strict=True):
        instruction = isa.decode(word)
        assert squeezed(instruction.text()) == squeezed(theirs)
        assert isa.encode(instruction.text() + instruction.hidden, PLAIN_CONTROL) == word
