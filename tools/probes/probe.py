"""One probe: an instruction, the registers that it touches, and what they hold before it runs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from tools.probes.values import series
from warpsmith.emulator.lanes import LANES
from warpsmith.isa import Instruction, Register, instruction_set, parse_control
from warpsmith.isa.operands import operands_of
from warpsmith.targets import parse_target
from warpsmith.targets.rejected import rejected_kind

Words = NDArray[np.uint32]

TARGET = "sm_90"
ARCHITECTURE = parse_target(TARGET).architecture
ISA = instruction_set(ARCHITECTURE)
SLOW = parse_control("[B012345:R-:W-:Y:S15]")

_FLOAT_TYPES = {"F16": "f16", "F16_V2": "f16", "BF16": "bf16", "BF16_V2": "bf16", "F32": "f32", "F64": "f64"}


def source_kind(instruction: Instruction, place: int, width: int) -> str:
    """Which series of `values` suits a source operand. Predicates are not counted in `place`."""
    opcode, modifiers = instruction.opcode, instruction.modifiers
    floats = [_FLOAT_TYPES[modifier] for modifier in modifiers if modifier in _FLOAT_TYPES]
    match opcode:
        case "HMMA":
            factors = "f32" if "TF32" in modifiers else "bf16" if "BF16" in modifiers else "f16"
            return "matrix " + (floats[0] if place == 2 else factors)
        case "DMMA":
            return "matrix f64"
        case "MATCH" | "R2UR" | "REDUX":
            return "crowd"
        case "SHFL" if place == 2:
            return "clamp"
        case "MUFU" if modifiers[0].endswith("64H"):
            return "high f64"
        case "F2FP" if modifiers[-1].startswith("UNPACK") and modifiers[1].startswith("E"):
            return "i32"
        case "F2F" | "F2I" | "FRND" | "MUFU" | "F2FP" | "UF2FP":
            return floats[-1] if floats and opcode != "UF2FP" else "f32"
        case "HADD2" | "HMUL2" | "HFMA2" | "HMNMX2" | "HSET2" | "HSETP2" | "VHMNMX":
            return "bf16" if "bf16" in floats else "f16"
    if opcode[0] in "FD" and opcode != "FLO":
        return "f32" if opcode[0] == "F" else "f64"
    return "i64" if width == 2 and "MMA" not in opcode else "i32"


@dataclass(frozen=True)
class Probe:
    text: str
    warps: int

    @cached_property
    def instruction(self) -> Instruction:
        return ISA.assemble(self.text, SLOW)

    @cached_property
    def rejected_kind(self) -> int | None:
        return rejected_kind(ARCHITECTURE, self.instruction.text())

    @cached_property
    def writes(self) -> tuple[Register, ...]:
        return self.instruction.writes

    @cached_property
    def columns(self) -> int:
        """How many lanes of a warp have results of their own."""
        return LANES if any(register.file in ("R", "P") for register in self.writes) else 1

    @property
    def shape(self) -> tuple[int, int, int]:
        """Of its results."""
        return len(self.writes), self.warps, self.columns

    def inputs(self) -> dict[Register, Words]:
        """A row for each warp. A uniform register has one column, and a predicate is 0 or 1. Results start as noise."""
        instruction = self.instruction
        touched = dict.fromkeys((*instruction.reads, *self.writes))
        chosen = {
            register: series({"P": "flag", "UP": "coin"}.get(register.file, "i32"), 8 + register.index, 0)
            for register in touched
        }
        sources = [
            each for each in operands_of(instruction) if each.atoms and not (each.is_result or each.is_predicate)
        ]
        for place, operand in enumerate(sources):
            atom = operand.atoms[0]
            for step in range(atom.width):
                if (register := Register(atom.kind, atom.value + step)) in touched:
                    chosen[register] = series(source_kind(instruction, place, atom.width), place, step)
        return {
            register: values.reshape(-1, 1 if register.file[0] == "U" else LANES)[: self.warps]
            for register, values in chosen.items()
        }
