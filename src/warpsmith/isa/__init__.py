"""One instruction: its syntax, control code, encoding and operand roles."""

from warpsmith.isa.codec import InstructionSet, instruction_set
from warpsmith.isa.control import format_control, parse_control
from warpsmith.isa.errors import EncodingError
from warpsmith.isa.instruction import Instruction, Number
from warpsmith.isa.registers import Register
from warpsmith.isa.words import CONTROL_MASK, WORD_BYTES, code_of, words_in

__all__ = [
    "CONTROL_MASK",
    "WORD_BYTES",
    "EncodingError",
    "Instruction",
    "InstructionSet",
    "Number",
    "Register",
    "code_of",
    "format_control",
    "instruction_set",
    "parse_control",
    "words_in",
]
