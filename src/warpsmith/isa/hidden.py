"""Annotations for what nvdisasm's text leaves out: `(*desc=UR4*)` and `(*bits[32:63]=0x7fc00000*)`."""

import re
from typing import NamedTuple

from warpsmith.isa.errors import EncodingError
from warpsmith.isa.words import CONTROL_MASK, WORD_BITS, spans_of

OPENING = "(*"
ONLY_DESCRIPTOR = re.compile(r"\(\*desc=(UR\d\d?)\*\) *$")

_ANNOTATION = re.compile(r"\(\*[^()]*\*\)")
_MEANING = re.compile(
    r"\(\*(?:desc=(UR(?:\d{1,3}|Z))|bits\[(\d{1,3})(?::(\d{1,3}))?\]=(0x[0-9a-f]{1,32}|[01]))\*\)", re.I
)


class Hidden(NamedTuple):
    descriptor: str = ""
    mask: int = 0
    bits: int = 0
    column: int = 0


def descriptor_annotation(register: str) -> str:
    return f" (*desc={register}*)"


def bits_annotation(word: int, mask: int) -> str:
    return "".join(
        f" (*bits[{low}:{low + length - 1}]={word >> low & (1 << length) - 1:#x}*)" for low, length in spans_of(mask)
    )


def take_annotations(text: str) -> tuple[str, Hidden]:
    """The text with blanks in their place, so that columns hold, and what they say."""
    descriptor, mask, bits = "", 0, 0
    for annotation in _ANNOTATION.finditer(text):
        meaning = _MEANING.fullmatch("".join(annotation[0].split()))
        if meaning is None:
            raise EncodingError(
                f"unknown annotation {annotation[0]}",
                annotation.start(),
                ("The known ones look like (*desc=UR4*) and (*bits[32:63]=0x7fc00000*).",),
            )
        if meaning[1]:
            descriptor = meaning[1]
            continue
        low, high, value = int(meaning[2]), int(meaning[3] or meaning[2]), int(meaning[4], 16)
        span = (1 << high + 1) - (1 << low)
        if not low <= high < WORD_BITS or value << low & ~span or span & CONTROL_MASK:
            raise EncodingError(f"{annotation[0]} does not fit the instruction's bits", annotation.start())
        mask, bits = mask | span, bits & ~span | value << low
    blanked = _ANNOTATION.sub(lambda annotation: " " * len(annotation[0]), text)
    return blanked, Hidden(descriptor, mask, bits, text.find(OPENING))
