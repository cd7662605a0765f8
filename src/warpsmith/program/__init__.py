"""A cubin's code with no raw offsets in it: lifting it, lowering it, and its listing."""

from warpsmith.program.lift import lift
from warpsmith.program.lower import lower
from warpsmith.program.model import Function, Label, Module, Statement

__all__ = ["Function", "Label", "Module", "Statement", "lift", "lower"]
