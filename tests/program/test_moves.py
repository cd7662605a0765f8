"""With a NOP after every third instruction, NVIDIA's tools must show that every code offset followed."""

import re
import struct
from itertools import accumulate

import pytest

from tests.program.support import (
    INSTRUCTION,
    after_nops,
    assembled,
    attribute,
    bodies,
    built,
    elf_dump,
    instructions,
    listings,
    nvdisasm,
    tool_output,
    with_nops,
)
from warpsmith.program import lift

BUILDS = [
    ("sm_90", "-lineinfo"),
    ("sm_90", "-G"),
    ("sm_90", "-rdc=true"),
    ("sm_75", "-lineinfo"),
    ("sm_86", "-rdc=true"),
    ("sm_100", "-lineinfo"),
    ("sm_120", "-lineinfo"),
]
pytestmark = pytest.mark.parametrize(("arch", "flag"), BUILDS, scope="module")


@pytest.fixture(scope="module")
def old(arch, flag):
    return built(arch, flag)


@pytest.fixture(scope="module")
def new(old):
    return assembled(with_nops(listings(old).cuasm))


def moved(offset, function, old, new):
    return new.code[function].size if offset == old.code[function].size else after_nops(offset)


def test_the_sass_is_nvdisasms_text(old):
    assert instructions(listings(old).sass) == instructions(nvdisasm(old, "-gi"))


def test_no_edit_gives_the_same_file(old):
    assert assembled(listings(old).cuasm).to_bytes() == old.to_bytes()


def test_every_offset_is_lifted(old):
    assert [function.obstacles for function in lift(old).functions.values() if function.obstacles] == []


def test_offset_comments_are_not_needed(old, new):
    def stripped(text):
        return re.sub(r"/\*[0-9a-f]+\*/", "", text)

    assert assembled(stripped(listings(old).cuasm)).to_bytes() == old.to_bytes()
    assert assembled(stripped(with_nops(listings(old).cuasm))).to_bytes() == new.to_bytes()


def test_branches_and_return_addresses_follow(old, new):
    after = instructions(nvdisasm(new, "-gi"))
    for name, code in instructions(nvdisasm(old, "-gi")).items():
        returns = {at + 16 for at, text in code.items() if "CALL" in text}
        returns |= {at for at, text in code.items() if re.fullmatch(r"LEPCR\d+", text)}
        for at, text in code.items():
            expected = re.sub(r"<([0-9a-f]+)>", lambda match: f"<{after_nops(int(match[1], 16)):04x}>", text)
            if (match := re.fullmatch(r"(MOVR\d+,)(0x\w+)", text)) and 0 <= int(match[2], 16) - at + 32 < 256:
                expected = match[1] + hex(after_nops(int(match[2], 16))) if int(match[2], 16) in returns else text
            expected = re.sub(r"(?<=^BRX)(R\d+)-0x\w+", rf"\g<1>{-after_nops(at) - 16:#x}", expected)
            assert after[name][after_nops(at)] == expected, (name, hex(at))


def described(text):
    """For each instruction, the labels in front of it and its annotations, and the last source lines named."""
    found = {}
    for name, body in bodies(text).items():
        done, source = 0, []
        for match in INSTRUCTION.finditer(body):
            between, done = body[done : match.start()], match.end()
            source = re.findall(r"//## (.*)", between) or source
            labels = re.findall(r"^(\.L_|\$\S+:)", between, re.MULTILINE)
            found[name, int(match[1], 16)] = set(labels), re.findall(r'\(\*"(\w+)', match[2]), source
    return found


@pytest.mark.parametrize("lines", ["-gi", "-gp"])
def test_marked_instructions_subroutines_and_lines_follow(old, new, lines):
    """nvdisasm puts a label in front of each instruction that an attribute lists."""
    after = described(nvdisasm(new, lines))
    for (name, at), description in described(nvdisasm(old, lines)).items():
        assert after[name, after_nops(at)] == description, (name, hex(at))


def test_attributes_follow(old, new, arch, flag):
    kinds = ["EXIT_INSTR_OFFSETS", "COOP_GROUP_INSTR_OFFSETS", "INT_WARP_WIDE_INSTR_OFFSETS", "SYSCALL_OFFSETS"]
    kinds += ["MBARRIER_INSTR_OFFSETS", "ANNOTATIONS", "INDIRECT_BRANCH_TARGETS"]
    seen = set()
    for name in old.kernels:
        for kind in kinds:
            if before := attribute(old, name, kind):
                seen.add(kind)
                assert sorted(attribute(new, name, kind)) == sorted(map(after_nops, before)), (name, kind)
    assert seen == set(kinds) if (arch, flag) == ("sm_90", "-lineinfo") else seen


def test_jump_tables_and_function_pointers_follow(old, new, flag):
    for name in {"-lineinfo": ["jump", "indirect"], "-rdc=true": ["jump"], "-G": []}[flag]:
        before, after = (cubin.elf.contents(cubin.constants_section(name)) for cubin in (old, new))
        assert after != before
        assert after == b"".join(struct.pack("<I", after_nops(entry)) for (entry,) in struct.iter_unpack("<I", before))


def frames(cubin):
    """Each frame description's function, its end, its start and the location of each of its steps."""
    dump, at = elf_dump(cubin), 0
    # cuobjdump prints the bytes under a RELA relocation as the start, but it is the addend that counts.
    table = re.search(r"^\.section\s+\.rela\.debug_frame.*\n((?:0x.*\n)*)", dump, re.MULTILINE)
    addends = {int(row.split()[0], 16): row.split()[-1] for row in table[1].splitlines()} if table else {}
    for entry in re.split(r"Debug Frame (?=Common|Description)", dump)[1:]:
        fields = dict(re.findall(r"^  (length|initial_location|address_range|function): +(\S+)", entry, re.MULTILINE))
        if entry.startswith("Description"):
            start = int(addends.get(at + 20, fields["initial_location"]), 16)
            steps = accumulate((4 * int(step) for step in re.findall(r"loc4 delta (-?\d+)", entry)), initial=start)
            yield fields["function"], [start + int(fields["address_range"], 16), *(step % 2**32 for step in steps)]
        at += 12 + int(fields["length"])


def test_frames_follow(old, new):
    expected = [(name, [moved(at, name, old, new) for at in offsets]) for name, offsets in frames(old)]
    assert len(expected) >= len(old.code)
    assert list(frames(new)) == expected


def test_symbols_and_relocations_follow(old, new):
    names = {section.number: name for name, section in old.code.items()}
    for before, after in zip(old.elf.symbols, new.elf.symbols, strict=True):
        if before.section in names:
            start, end = (
                moved(at, names[before.section], old, new) for at in (before.value, before.value + before.size)
            )
            before = before._replace(value=start, size=end - start)
        assert after == before

    def addends(cubin):
        rows = re.findall(r"^0x\w+ +(\S+) +R_CUDA_\w+ +(0x\w+)", elf_dump(cubin), re.MULTILINE)
        return sorted((name, int(addend, 16)) for name, addend in rows if name in old.code)

    assert addends(new) == [(name, moved(addend, name, old, new)) for name, addend in addends(old)]


def test_register_ranges_of_a_debug_build_follow(old, new, flag):
    def ranges(cubin):
        parts = re.split(r"Function Name: (\S+)", elf_dump(cubin))
        return [
            (name, int(at, 16))
            for name, body in zip(parts[1::2], parts[2::2], strict=True)
            for pair in re.findall(r"\(reg: .*\) 0x\w+, (0x\w+), (0x\w+)", body)
            for at in pair
        ]

    assert bool(ranges(old)) == (flag == "-G")
    assert ranges(new) == [(name, moved(at, name, old, new)) for name, at in ranges(old)]


def test_the_grown_file_is_well_formed(old, new):
    def segments(cubin):
        sections = [section for section in cubin.elf.sections if section.file_size]
        return [
            [
                section.name
                for section in sections
                if 0 <= section.offset - segment.offset <= segment.filesz - section.size
            ]
            for segment in cubin.elf.segments
        ]

    assert segments(new) == segments(old)
    assert all(section.offset % max(1, section.addralign) == 0 for section in new.elf.sections if section.file_size)
    assert all(section.size % 128 == 0 for section in new.code.values())
    assert ".text.add:" in tool_output(new.to_bytes(), "nvdisasm")
    assert new.kernels == old.kernels


def test_the_grown_file_can_be_edited_again(new):
    assert [function.obstacles for function in lift(new).functions.values() if function.obstacles] == []
