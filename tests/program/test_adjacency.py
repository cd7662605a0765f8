"""Older library kernels call with `LEPC R8; CALL.REL`, and return with `RET.ABS R8 0x20`."""

import pytest

from tests.program.support import NOP, built, inserted, instructions, listings, nvdisasm
from warpsmith import InputError, assemble
from warpsmith.binary import read_cubin
from warpsmith.program import lift

pytestmark = pytest.mark.parametrize("arch", ["sm_75"])


def calling(arch, distance="0x20"):
    code = "LEPC R8", "CALL.REL `(routine)", "BRA `(rest)", f"NOP ;\nroutine: {NOP[:21]} RET.ABS R8 {distance}"
    return inserted("add", *code, f"NOP ;\nrest: {NOP[:-2]}", cubin=built(arch))


def with_line_before_the_call(cubin, line, folder):
    head, mark, rest = listings(cubin, "add").cuasm.partition('(*"BEFORE_CALL"*) ;')
    (folder / "add.cuasm").write_text(f"{head}{mark}\n{line}{rest}")
    return assemble(folder / "add.cuasm", output_dir=folder)


def test_a_nop_between_the_pair_moves_in_front_of_it(arch, tmp_path):
    done = with_line_before_the_call(calling(arch), NOP, tmp_path)
    code = list(instructions(nvdisasm(read_cubin(done.cubin)))["add"].values())
    assert code[:3] == ["NOP", "LEPCR8", "CALL.REL`(<0050>)"]
    assert "in front of the LEPC" in done.notes[0]


@pytest.mark.parametrize("line", [NOP.replace("NOP", "MOV R0, R8"), f"entry: {NOP}"])
def test_anything_else_between_them_is_refused(arch, tmp_path, line):
    with pytest.raises(InputError, match="must stay just before its CALL"):
        with_line_before_the_call(calling(arch), line, tmp_path)


def test_another_return_distance_stops_code_from_moving(arch):
    assert "LEPC" in lift(calling(arch, "0x30"), ["add"]).functions["add"].obstacles[0]
