"""The kernel around a probe: it loads the inputs, runs the instruction with every precaution, and stores results."""

import tempfile
from functools import lru_cache
from pathlib import Path

from tools.probes.probe import ISA, SLOW, TARGET, Probe
from tools.probes.values import series
from warpsmith.api.compile import compile
from warpsmith.binary import Cubin, read_cubin
from warpsmith.emulator.lanes import LANES
from warpsmith.isa import code_of, parse_control
from warpsmith.program import Statement, lift, lower

NAME = "probe"
CONSTANT_BANK = 3
CONSTANT_KINDS = ("i32", "i64", "f16", "bf16", "f32", "f64", "high f64")
CONSTANTS_A_KIND = 32
"""The bank has so many 8-byte values of each kind."""
ROOM = 160
"""Instructions."""

_SETTLING = 16
"""Slow NOPs after the instruction. DMMA has a long fixed latency."""
_SOURCE = """.version 8.0
.target {target}
.address_size 64
.visible .const .align 8 .u32 constants[] = {{{constants}}};
.visible .entry {name}(.param .u64 inputs, .param .u64 outputs) {{
  .reg .u64 %address;
  .reg .u32 %value;
  ld.param.u64 %address, [outputs];
  ld.const.u32 %value, [constants];
  st.global.u32 [%address], %value;
  ret;
}}
"""
_START = (
    "S2R R0, SR_TID.X",
    "S2R R1, SR_CTAID.X",
    "ULDC.64 UR4, c[0x0][0x208]",
    "LDC.64 R2, c[0x0][0x210]",
    "LDC.64 R4, c[0x0][0x218]",
    "IMAD R0, R1, 0x20, R0",
    "IMAD.WIDE.U32 R2, R0, 0x4, R2",
    "IMAD.WIDE.U32 R4, R0, 0x4, R4",
)
_FROM_R0 = {
    "R": ("MOV {}, R0",),
    "UR": ("R2UR {}, R0",),
    "P": ("ISETP.NE.AND {}, PT, R0, RZ, PT",),
    "UP": ("R2UR UR6, R0", "UISETP.NE.AND {}, UPT, UR6, URZ, UPT"),
}
_TO_R0 = {
    "R": ("MOV R0, {}",),
    "UR": ("MOV R0, {}",),
    "P": ("SEL R0, RZ, 0x1, !{}",),
    "UP": ("USEL UR6, URZ, 0x1, !{}", "MOV R0, UR6"),
}


def shell() -> Cubin:
    """An almost empty kernel with the probes' parameters and constants."""
    constants = [
        int(series(kind, 4, step)[index])
        for kind in CONSTANT_KINDS
        for index in range(CONSTANTS_A_KIND)
        for step in range(2)
    ]
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "shell.ptx")
        source.write_text(_SOURCE.format(target=TARGET, name=NAME, constants=", ".join(map(str, constants))))
        return read_cubin(compile(source, arch=TARGET, output_dir=Path(folder, "build")).cubin)


@lru_cache(maxsize=4096)
def _word(text: str) -> int:
    """It waits for everything before it, stalls as long as it can, and signals whatever its form can signal."""
    instruction = ISA.assemble(text, SLOW)
    form = instruction.variant.form
    read = "0" if form.signals_read and instruction.reads else "-"
    write = "1" if form.signals_write and instruction.writes else "-"
    return instruction.word | parse_control(f"[B012345:R{read}:W{write}:Y:S15]")


def _padded(texts: list[str]) -> list[int]:
    assert len(texts) <= ROOM
    return [_word(text) for text in texts + ["NOP"] * (ROOM - len(texts))]


_PLACEHOLDER = ["MOV R120, RZ"]
"""It makes the assembler give the kernel enough registers."""


def template() -> bytes:
    """A cubin with room for any probe."""
    module = lift(shell())
    words = [*_padded(_PLACEHOLDER), _word("EXIT")]
    module.functions[NAME].body[:0] = [Statement(word, ISA.decode(word)) for word in words]
    return lower(module)


def image(template: bytes, probe: Probe) -> bytes:
    """Both buffers have a plane for each register, with a word for each thread."""
    plane, texts = 4 * LANES * probe.warps, list(_START)
    for index, register in enumerate(probe.inputs()):
        texts.append(f"LDG.E R0, desc[UR4][R2.64+{index * plane:#x}]")
        texts += [text.format(register) for text in _FROM_R0[register.file]]
    texts += ["NOP", "NOP", probe.text, *["NOP"] * _SETTLING]
    for index, register in enumerate(probe.writes):
        texts += [text.format(register) for text in _TO_R0[register.file]]
        texts.append(f"STG.E desc[UR4][R4.64+{index * plane:#x}], R0")
    before, after = template.split(code_of(_padded(_PLACEHOLDER)))
    return before + code_of(_padded(texts)) + after
