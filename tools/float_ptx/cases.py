"""The instructions, as one small kernel each. Results recorded on sm_90 then test the code of every architecture."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

BLOCK = 256

_INTEGERS = "u8|s8|u16|s16|u32|s32|u64|s64"
_TESTS = "eq|ne|lt|le|gt|ge|equ|neu|ltu|leu|gtu|geu|num|nan"
_MODES = "rn|rz|rm|rp"
_WHOLE = "rni|rzi|rmi|rpi"

_ROWS = {
    75: f"""
        (add|sub|mul).({_MODES})(|.ftz|.sat).f32 d,a,b
        fma.({_MODES})(|.ftz|.sat).f32 d,a,b,c
        (add|mul|div).({_MODES}).f64 d,a,b
        fma.({_MODES}).f64 d,a,b,c
        div.({_MODES})(|.ftz).f32 d,a,b
        (sqrt|rcp).({_MODES})(.f32|.ftz.f32|.f64) d,a
        (min|max)(.f32|.ftz.f32|.f64) d,a,b
        (abs|neg)(.f32|.ftz.f32|.f64|.f16x2) d,a
        (add|sub|mul).rn(|.ftz|.sat).(f16|f16x2) d,a,b
        fma.rn(|.ftz|.sat).(f16|f16x2) d,a,b,c
        set.({_TESTS}).(u32.f32|u32.f64|u32.f16x2) d,a,b
        set.(lt|neu).(f32.f32|ftz.u32.f32|f16x2.f16x2|ftz.u32.f16x2|u32.f16) d,a,b
        cvt.({_MODES}).(f16.f32|f16.f64|f32.f64|ftz.f32.f64|ftz.f16.f32) d,a
        cvt.(f32.f16|f64.f16|f64.f32|ftz.f64.f32|sat.f32.f32|sat.f64.f64) d,a
        cvt.({_WHOLE}).(f16.f16|f32.f32|ftz.f32.f32|f64.f64|ftz.s32.f32) d,a
        cvt.(rni|rzi).({_INTEGERS}).(f16|f32|f64) d,a
        cvt.(rmi|rpi).(s32|u64).(f32|f64) d,a
        cvt.rn.(f16|f32|f64).({_INTEGERS}) d,a
        cvt.(rz|rm|rp).(f16|f32|f64).(u32|s64) d,a
    """,
    80: """
        (min|max)(|.ftz|.NaN).(f16x2|f16) d,a,b
        (min|max)(.NaN.f32|.bf16x2|.NaN.bf16x2) d,a,b
        fma.rn.(bf16|bf16x2|relu.bf16x2|relu.f16x2|ftz.relu.f16x2) d,a,b,c
        cvt.(rn|rz)(|.relu).(f16x2|bf16x2).f32 d,a,b
        cvt.(rn|rz)(|.relu).bf16.f32 d,a
        cvt.(rna.tf32.f32|f32.bf16) d,a
    """,
    86: "(min|max)(|.NaN).xorsign.abs.(f32|f16x2|bf16x2) d,a,b",
    89: """
        cvt.rn.satfinite(|.relu).(e4m3x2|e5m2x2).f32 d,a,b
        cvt.rn.satfinite(|.relu).(e4m3x2|e5m2x2).f16x2 d,a
        cvt.rn(|.relu).f16x2.(e4m3x2|e5m2x2) d,a
    """,
    90: f"""
        (add|sub|mul).rn.bf16x2 d,a,b
        set.(lt|neu).(u32|bf16x2).bf16x2 d,a,b
        cvt.(rn|rz).satfinite.(f16x2|bf16x2).f32 d,a,b
        cvt.(rn|rz)(|.relu).tf32.f32 d,a
        cvt.({_MODES}).bf16.(f64|f16|s32|u64) d,a
        cvt.(rni.bf16|rzi.s32|f64|rn.f16).bf16 d,a
    """,
}
"""By the first architecture that has them. `(x|y)` stands for each of its choices."""

_REARRANGEMENTS = (
    "mov.b32 d0,a0; mov.b32 a0,a1; mov.b32 a1,d0",
    "mov.b32 a1,a0",
    "neg.f32 a0,a0",
    "neg.f32 a1,a1",
    "neg.f32 d0,a0; mov.b32 a0,a1; mov.b32 a1,d0",
    "neg.f32 d0,a1; mov.b32 a1,a0; mov.b32 a0,d0",
    "abs.f32 a0,a0; abs.f32 a1,a1",
    "mov.b32 a0,0f40400000; mov.b32 a1,a0",
)
"""Of the two elements of `a`. ptxas folds them into an operand's marks."""


@dataclass(frozen=True)
class Case:
    text: str
    result: str
    sources: tuple[str, ...]
    since: int
    older: str = ""
    """The same in instructions that sm_90 has, if it lacks these."""


def width(kind: str) -> int:
    """Of the register that holds a PTX type."""
    if kind[0] == "e":
        return 16
    size, *count = map(int, re.findall(r"\d+", kind))
    return max(16, size * max(count, default=1))


def _expanded(pattern: str) -> Iterator[str]:
    return map("".join, product(*(part.split("|") for part in re.split(r"[()]", pattern))))


def _plain(text: str, since: int) -> Case:
    name, operands = text.split()
    kinds = re.findall(r"\.((?:[bt]?f|[us])\d+(?:x2)?|e\dm\dx2)\b", name)
    return Case(text, kinds[0], (kinds[-1],) * operands.count(","), since)


def _blackwell() -> Iterator[Case]:
    for mode, (name, sources) in product(
        (*_MODES.split("|"), "rn.ftz"), {"add": "ab", "sub": "ab", "mul": "ab", "fma": "abc"}.items()
    ):
        kinds, split = ("f32x2",) * len(sources), "".join(f"mov.b64 {{{own}0,{own}1}},{own}; " for own in sources)
        steps = "".join(f"{name}.{mode}.f32 d{at},{','.join(own + at for own in sources)}; " for at in "01")
        whole, older = f"{name}.{mode}.f32x2 d,{','.join(sources)}", f"{steps}mov.b64 d,{{d0,d1}}"
        yield Case(whole, "f32x2", kinds, 100, split + older)
        if mode == "rn":
            for change in _REARRANGEMENTS:
                text = f"{split}{change}; mov.b64 a,{{a0,a1}}; {whole}"
                yield Case(text, "f32x2", kinds, 100, f"{split}{change}; {older}")
    for mode, half in product((*_MODES.split("|"), "rn.sat"), ("f16", "bf16")):
        widen = f"cvt.f32.{half} a0,a; "
        for name in "add", "sub":
            older = f"{widen}{name}.{mode}.f32 d,a0,b"
            yield Case(f"{name}.{mode}.f32.{half} d,a,b", "f32", (half, "f32"), 100, older)
        older = f"{widen}cvt.f32.{half} b0,b; fma.{mode}.f32 d,a0,b0,c"
        yield Case(f"fma.{mode}.f32.{half} d,a,b,c", "f32", (half, half, "f32"), 100, older)
    for name in _expanded("(min|max)(|.ftz|.NaN).f32"):
        yield Case(f"{name} d,a,b,c", "f32", ("f32",) * 3, 100, f"{name} d0,a,b; {name} d,d0,c")


def _idioms() -> Iterator[Case]:
    """Sequences that ptxas makes one instruction of."""
    for kind, mode in product(("u8", "s8"), ("rni", "rzi")):
        text = f"cvt.{mode}.s32.f32 a0,a; cvt.{mode}.s32.f32 b0,b; cvt.pack.sat.{kind}.s32.b32 d,a0,b0,c"
        yield Case(text, "u32", ("f32", "f32", "u32"), 75)


CASES = [
    *(
        _plain(text, since)
        for since, rows in _ROWS.items()
        for row in rows.strip().splitlines()
        for text in _expanded(row.strip())
    ),
    *_idioms(),
    *_blackwell(),
]


def kernel(name: str, case: Case, architecture: int) -> str:
    """Thread i reads three 64-bit slots from in[3 i] on, and writes out[i]."""
    registers = dict(zip("dabc", map(width, (case.result, *case.sources)), strict=False))
    declarations = "".join(f".reg .b{bits} {own}; " for own, bits in registers.items())
    loads = "".join(f"ld.global.b{registers[own]} {own},[from+{8 * at}]; " for at, own in enumerate([*registers][1:]))
    return f"""
.entry {name}(.param .u64 in, .param .u64 out) {{
    .reg .b64 from, to; .reg .b32 block, i, a0, a1, b0, b1, c0, c1, d0, d1; {declarations}
    mov.u32 block,%ctaid.x; mov.u32 i,%tid.x; mad.lo.u32 i,block,{BLOCK},i;
    ld.param.u64 from,[in]; mad.wide.u32 from,i,24,from; ld.param.u64 to,[out]; mad.wide.u32 to,i,8,to;
    {loads}
    {case.text if architecture >= case.since else case.older};
    st.global.b{registers["d"]} [to],d; ret;
}}
"""
