"""The table builder, on two opcodes: it finds what the shipped tables hold."""

import pytest

from tools.learn.explore import Explorer
from tools.learn.roles import learn_roles
from tools.learn.subject import culprits
from warpsmith.isa import InstructionSet, instruction_set
from warpsmith.isa.control import PLAIN_CONTROL
from warpsmith.isa.table import Table, pack
from warpsmith.isa.words import OPCODE_MASK
from warpsmith.targets import ARCHITECTURES

SM_90 = ARCHITECTURES[90]
SHIPPED = instruction_set(SM_90)
SEEDS = [SHIPPED.encode(text, PLAIN_CONTROL) for text in ("LDS R0, [R1]", "DADD R0, R2, 0")]


class NarrowExplorer(Explorer):
    def offer(self, word, reading, compiled=False):
        if word & OPCODE_MASK in {seed & OPCODE_MASK for seed in SEEDS}:
            super().offer(word, reading, compiled)


@pytest.fixture(scope="module")
def learned():
    explorer = NarrowExplorer(SM_90)
    explorer.explore(SEEDS)
    learn_roles(explorer.all_forms(), SM_90)
    return InstructionSet(Table(pack(explorer.all_forms(), {})), SM_90.name)


def test_forms_that_no_seed_had_are_found(learned):
    for text in ("@!P2 LDS.128 R8, [R3+UR5+-0x20]", "LDS.S8 R1, [0x7f]", "DADD.RM R4, -|R6|.reuse, -0.375"):
        word = learned.encode(text, PLAIN_CONTROL)
        assert word == SHIPPED.encode(text, PLAIN_CONTROL)
        ours, shipped = learned.decode(word), SHIPPED.decode(word)
        assert (ours.text(), ours.reads, ours.writes) == (text, shipped.reads, shipped.writes)


def test_culprits_are_the_parts_that_fail_together():
    def fails(changes):
        yield []
        return [change & 0b10010 == 0b10010 for change in changes]

    search = culprits([1, 2, 4, 8, 16, 32], fails)
    with pytest.raises(StopIteration) as finished:
        while True:
            next(search)
    assert finished.value.value == [16, 2]
