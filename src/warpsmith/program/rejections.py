"""Instructions that an edit added, which encode but on which the GPU is known to fault."""

from collections.abc import Iterator

from warpsmith.diagnostics import Problem
from warpsmith.isa import CONTROL_MASK
from warpsmith.program.lift import code_words
from warpsmith.program.model import Module
from warpsmith.targets.rejected import rejected_kind


def rejected_additions(module: Module) -> Iterator[Problem]:
    architecture = module.base.target.architecture
    for name, function in module.functions.items():
        original = {word & ~CONTROL_MASK for word in code_words(module.base, name)}
        for statement in function.statements():
            found = statement.instruction
            if found and found.word not in original and rejected_kind(architecture, found.text()) is not None:
                message = f"{architecture.name} GPUs fault on this as an illegal instruction: {found.text()}"
                yield module.problem(statement, message, "nvdisasm can print it. To assemble it anyway, use --force.")
