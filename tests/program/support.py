"""Test kernels, compiled once a session, and ways to edit their listings and to read nvdisasm's."""

import re
import tempfile
from functools import cache
from pathlib import Path

from warpsmith.binary import Cubin, read_cubin
from warpsmith.isa import format_control
from warpsmith.program import lift, lower
from warpsmith.program.lift import code_words
from warpsmith.program.listing import ListingFile, print_listings
from warpsmith.program.sources import source_comments
from warpsmith.toolchain.tools import run_tool

SOURCE = Path(__file__).with_name("offsets.cu")
NOP = "[B------:R-:W-:-:S01] NOP ;"
INSTRUCTION = re.compile(r"^[ \t]*(?:\[[^\]]*\])?[ \t]*/\*([0-9a-f]{4,})\*/\s*(.*?)\s*;", re.MULTILINE)
FUNCTION = re.compile(r"^\.text\.(\S+):", re.MULTILINE)

_FOLDER = tempfile.TemporaryDirectory(prefix="warpsmith-tests-")


@cache
def built(arch="sm_90", flag="-lineinfo"):
    path = Path(_FOLDER.name) / f"offsets.{arch}{flag}.cubin"
    run_tool("nvcc", "-cubin", f"-arch={arch}", flag, SOURCE, "-o", path)
    return read_cubin(path)


@cache
def tool_output(image, *command):
    path = Path(_FOLDER.name) / "probe.cubin"
    path.write_bytes(image)
    return run_tool(*command, path)


def nvdisasm(cubin, *flags):
    return tool_output(cubin.to_bytes(), "nvdisasm", "-c", *flags)


def elf_dump(cubin):
    return tool_output(cubin.to_bytes(), "cuobjdump", "-elf")


def listings(cubin, *functions):
    return print_listings(lift(cubin, functions or None), source_comments(cubin))


def assembled(text):
    file = ListingFile(text, "test.cuasm")
    return Cubin.parse(lower(file.parse(file.original())), "test_new.cubin")


def edited(function, pattern, replacement, cubin=None):
    """The cubin after one substitution in one function's listing."""
    text, count = re.subn(pattern, replacement, listings(cubin or built(), function).cuasm, count=1, flags=re.MULTILINE)
    assert count == 1
    return assembled(text)


def inserted(function, *instructions, cubin=None):
    """The cubin with instructions added at the start of a function."""
    lines = "".join(f"\n[B------:R-:W-:-:S01] {instruction} ;" for instruction in instructions)
    return edited(function, r"^\.text\..*:$", lambda match: match[0] + lines, cubin)


def with_nops(text):
    """A NOP after every third instruction of each function."""

    def add(match):
        return f"{match[0]}\n{NOP}" if int(match[1], 16) // 16 % 3 == 2 else match[0]

    return INSTRUCTION.sub(add, text)


def after_nops(offset):
    return offset + offset // 48 * 16


def bodies(text):
    parts = FUNCTION.split(text)
    return dict(zip(parts[1::2], parts[2::2], strict=True))


def instructions(text):
    """By function, then by offset: the text without spaces or annotations, and with each label as its offset."""
    found = {}
    for name, body in bodies(text).items():
        labels = dict(re.findall(r"^(\.L_\w+):(?=(?s:.*?)/\*([0-9a-f]{4,})\*/)", body, re.MULTILINE))
        found[name] = {
            int(offset, 16): re.sub(
                r"\.L_\w+", lambda m, labels=labels: f"<{labels.get(m[0])}>", re.sub(r"\(\*.*?\*\)|\s", "", line)
            )
            for offset, line in INSTRUCTION.findall(body)
        }
    return found


def attribute(cubin, function, name):
    """The numbers that cuobjdump prints for one attribute of a function."""
    section = re.search(rf"^\.nv\.info\.{function}\n(.*?)\n\n\n", elf_dump(cubin), re.MULTILINE | re.DOTALL)[1]
    found = re.search(rf"EIATTR_{name}\n.*?Value:(.*?)(?:<0x|\Z)", section, re.DOTALL)
    return [int(number, 16) for number in re.findall(r"0x[0-9a-f]+", found[1])] if found else None


def cuassembler_listing(cubin, *, show_descriptors=False):
    """nvdisasm's full output with what CuAssembler adds. It shows descriptors by setting bit 101 of a copy."""
    image = bytearray(cubin.to_bytes())
    for name, function in lift(cubin).functions.items() if show_descriptors else ():
        for at, statement in enumerate(function.statements()):
            if "desc=" in statement.instruction.hidden:
                image[cubin.code[name].offset + 16 * at + 101 // 8] |= 1 << 101 % 8
    rows, words = [f"\t.__elf_flags {cubin.elf.header.flags:#x} \t// Flags"], None
    for line in tool_output(bytes(image), "nvdisasm").splitlines():
        if section := re.match(r"\s*\.section\s+(\.text\.)?([^\s,]+)", line):
            words = code_words(cubin, section[2]) if section[1] else None
            line += f"\n\t.__section_type SHT_PROGBITS\n\t.__section_size {16 * len(words or ()):#x} // in bytes"
        elif words and (found := INSTRUCTION.match(line)):
            word = words[int(found[1], 16) // 16]
            line = f"      {format_control(word)} " + re.sub("[-+]QNAN", f"0F{word >> 32 & 0xFFFFFFFF:08X}", line)
        rows.append(line)
    return "\n".join([*rows, '  .__segment "PT_PHDR", 5', "  .__segment_align 8", ""])
