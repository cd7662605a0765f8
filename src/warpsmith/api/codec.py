"""One instruction, to and from its 16 bytes."""

import re

from warpsmith.diagnostics import InputError
from warpsmith.isa import WORD_BYTES, EncodingError, format_control, instruction_set, parse_control
from warpsmith.targets import parse_target

_COMMENT = re.compile(r"""/\*.*?\*/|//.*|\(\*"[^"]*"\*\)""")
_LINE = re.compile(r"(?P<control>\[[^\]]*\])?(?P<text>[^;]*);?", re.DOTALL)
_RAW = re.compile(r"\.inst\s+(0x[0-9a-f]{1,32})", re.IGNORECASE)
_LONGEST_LINE = 10_000


def encode(line: str, arch: str) -> bytes:
    """The 16 bytes of a line such as `[B------:R-:W-:Y:S05] FADD R9, R4, R3 ;`.

    A branch target is a number: its address, with this instruction at 0. Where the line leaves a hidden field open,
    it gets the compiler's usual value. A line that cannot be encoded exactly raises `InputError`, a `ValueError`.
    """
    isa = instruction_set(parse_target(arch).architecture)
    parts = _LINE.fullmatch(_COMMENT.sub(" ", line).strip()) if len(line) <= _LONGEST_LINE else None
    if parts is None:
        raise EncodingError("expected one instruction")
    if raw := _RAW.fullmatch(parts["text"].strip()):
        if parts["control"]:
            raise EncodingError(".inst gives the whole word, so it takes no control code")
        return int(raw[1], 16).to_bytes(WORD_BYTES, "little")
    if not parts["control"]:
        raise EncodingError(
            "the line has no control code", hints=("It starts with one, such as [B------:R-:W-:-:S01].",)
        )
    return isa.encode(parts["text"].strip(), parse_control(parts["control"])).to_bytes(WORD_BYTES, "little")


def decode(data: bytes, arch: str) -> str:
    """The line for 16 bytes, which `encode` turns back into them. An unknown word gives `.inst 0x… ;`."""
    isa = instruction_set(parse_target(arch).architecture)
    if len(data) != WORD_BYTES:
        raise InputError(f"an instruction has {WORD_BYTES} bytes, not {len(data)}")
    word = int.from_bytes(data, "little")
    instruction = isa.decode(word)
    if instruction is None:
        return f".inst {word:#034x} ;"
    return f"{format_control(word)} {instruction.text()}{instruction.hidden} ;"
