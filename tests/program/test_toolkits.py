"""Cubins from CUDA 11 and 12: the old ELF ABI, and architectures that were dropped or renamed."""

from pathlib import Path

import pytest

from tests.program.support import after_nops, assembled, inserted, listings, with_nops
from warpsmith import InputError
from warpsmith.binary import read_cubin
from warpsmith.program import lift
from warpsmith.program.sources import source_lines

SAMPLES = Path(__file__).parent / "samples" / "toolkits"
each_sample = pytest.mark.parametrize(
    ("arch", "name"),
    [
        ("sm_75", "11.8.sm_75.lineinfo"),
        ("sm_86", "11.8.sm_86.c"),
        ("sm_80", "12.4.sm_80.lineinfo"),
        ("sm_90a", "12.4.sm_90a.c"),
        ("sm_100", "12.9.sm_100.lineinfo"),
        ("sm_110", "12.9.sm_101.lineinfo"),
    ],
)


@each_sample
def test_it_round_trips_and_its_code_can_move(arch, name):
    old = read_cubin(SAMPLES / f"{name}.cubin")
    assert str(old.target) == arch
    text = listings(old).cuasm
    assert ".inst" not in text
    assert assembled(text).to_bytes() == old.to_bytes()
    new = assembled(with_nops(text))
    assert not lift(new).functions["small"].obstacles
    assert new.kernels == old.kernels
    before, after = (source_lines(cubin).get("small", {}) for cubin in (old, new))
    assert before or not name.endswith("lineinfo")
    assert {after_nops(16 * at) // 16: line for at, line in before.items()}.items() <= after.items()


@each_sample
def test_its_counts_follow_an_edit(arch, name):
    old = read_cubin(SAMPLES / f"{name}.cubin")
    new = inserted("small", "MOV R60, RZ", "BAR.SYNC.DEFER_BLOCKING 0x3", cubin=old)
    assert (old.barriers("small"), new.barriers("small"), new.registers("small")) == (1, 4, 63)


def test_a_jump_table_whose_record_is_wrong_stops_code_from_moving():
    old = read_cubin(SAMPLES / "11.8.sm_90.lineinfo.cubin")
    assert assembled(listings(old).cuasm).to_bytes() == old.to_bytes()
    with pytest.raises(InputError, match="the jump table of the branch at 0xc0 was not found"):
        inserted("small", "NOP", cubin=old)


def test_an_architecture_before_turing_is_named():
    with pytest.raises(InputError, match=r"is for sm_70, which is not supported\. These are: sm_75"):
        read_cubin(SAMPLES / "11.8.sm_70.lineinfo.cubin")
