"""What the emulator does with code that is wrong, or that it cannot run."""

import json
import struct

import numpy as np
import pytest

from tools import warp_branches
from tools.whole_kernels import FOLDER, inputs, launch_of
from warpsmith.binary import Cubin, read_cubin
from warpsmith.emulator.machine import Machine
from warpsmith.emulator.records import UnsupportedError
from warpsmith.emulator.services import MAX_PRINTED
from warpsmith.isa import WORD_BYTES

STORE = "STG.E desc[UR4][R2.64], R5"
PREAMBLE = 4


@pytest.fixture
def faulty(build, tmp_path):
    def machine(kernel, arch="sm_90", **changes):
        cubin = read_cubin(build(FOLDER / "faulty/faulty.cu", arch=arch))
        return Machine(cubin, launch_of(cubin, kernel, tmp_path, **changes), step_limit=20_000)

    return machine


@pytest.fixture
def written(build, tmp_path):
    def machine(*lines):
        cubin = warp_branches.written(list(lines), build(warp_branches.BASE), tmp_path)
        return Machine(cubin, warp_branches.launch_for(cubin, tmp_path))

    return machine


def only_incident(machine):
    (incident,) = machine.run().incidents.values()
    return incident


def line_of(machine, address):
    return machine.image.locate(address)[1] // WORD_BYTES - PREAMBLE


def test_branches_of_a_whole_warp_match_the_gpu(written):
    machine = written(*warp_branches.program())
    assert not machine.run().incidents
    assert warp_branches.takers(machine.changed()["out"]) == json.loads(warp_branches.RECORDED.read_text())["takers"]


def test_an_unset_register_is_reported_where_it_is_first_read(written):
    machine = written("FADD R6, R7, 1", "FMUL R5, R6, R6", STORE, "EXIT")
    incident = only_incident(machine)
    assert (incident.rule, incident.lanes) == ("unset-register", 32)
    assert incident.message.startswith("R7 is read")
    assert (line_of(machine, incident.address), line_of(machine, incident.other)) == (0, 2)


def test_a_register_set_in_some_lanes_only(written):
    incident = only_incident(written("ISETP.LT.AND P0, PT, R0, 0x14, PT", "@P0 MOV R5, 0x1", STORE, "EXIT"))
    assert (incident.thread, incident.lanes) == ((20, 0, 0), 12)


@pytest.mark.parametrize(
    "lines", [["@P3 EXIT"], ["@!P3 EXIT"], ["@P3 MOV R5, 0x1", STORE], ["SEL R5, R0, RZ, P3", STORE]]
)
def test_an_unset_predicate(written, lines):
    assert only_incident(written("MOV R5, RZ", *lines, "EXIT")).message.startswith("P3 is read")


@pytest.mark.parametrize(
    "lines",
    [
        ["FADD R5, R7, 1", "MOV R5, R0"],
        ["PRMT R5, R0, 0x7610, R5"],
        ["ISETP.LT.AND P0, PT, R0, 0x14, PT", "@P0 MOV R6, 0x1", "FADD R6, R6, 1", "SEL R5, R6, RZ, P0"],
        ["ISETP.EQ.AND P0, PT, R0, RZ, PT", "@P0 MOV R6, 0x1", "SHFL.IDX PT, R5, R6, RZ, 0x1f"],
    ],
)
def test_an_unset_value_without_effect_is_no_incident(written, lines):
    assert not written(*lines, STORE, "EXIT").run().incidents


@pytest.mark.parametrize("kernel", ["lanes_at_two_barriers", "count_includes_exited_warps"])
def test_deadlocks(faulty, kernel):
    machine = faulty(kernel)
    assert only_incident(machine).rule == "deadlock"
    assert machine.record.stopped


def test_lanes_that_skip_a_barrier_and_exit_do_not_hang(faulty):
    machine = faulty("barrier_in_an_uneven_loop")
    assert not machine.run().incidents
    assert np.array_equal(machine.changed()["out"].view(np.float32)[:72], inputs()[:72] + inputs()[128:200])


def test_the_step_limit_names_the_thread(faulty):
    incident = only_incident(faulty("endless"))
    assert (incident.rule, incident.block, incident.thread) == ("step-limit", (1, 0, 0), (72, 0, 0))


def test_a_stale_jump_table(build, tmp_path):
    cubin = read_cubin(build(FOLDER / "control.cu"))
    data = bytearray(cubin.to_bytes())
    struct.pack_into("<I", data, cubin.elf.by_name[".nv.constant2.jump_table"].offset, 0x800)
    stale = Cubin.parse(bytes(data), "stale.cubin")
    machine = Machine(stale, launch_of(stale, "jump_table", tmp_path))
    incident = only_incident(machine)
    assert incident.rule == "bad-jump"
    assert machine.image.operation(incident.address).opcode == "BRX"


def test_running_off_the_end(written):
    assert only_incident(written(*["NOP"] * 60)).rule == "bad-jump"


def test_a_failed_assertion(faulty):
    incident = only_incident(faulty("failed_assertion"))
    assert (incident.rule, incident.block, incident.thread) == ("assert", (1, 0, 0), (5, 0, 0))
    assert "faulty.cu:" in incident.message
    assert "`global_id() != 133`" in incident.message


def test_printing_is_bounded(faulty):
    record = faulty("chatter").run()
    assert MAX_PRINTED <= len("".join(record.printed)) <= MAX_PRINTED + 1001
    assert len(record.printed) + record.unprinted == 3 * 384


def test_a_stack_overflow_needs_a_larger_stack(faulty):
    assert "out-of-bounds" in {rule for rule, _ in faulty("stack_overflow", grid=1).run().incidents}
    assert not faulty("stack_overflow", grid=1, options={"stack_bytes": 16384}).run().incidents


@pytest.mark.parametrize("arch", ["sm_75", "sm_90", "sm_120"])
def test_shared_memory_ends_at_the_right_byte(faulty, arch):
    assert not faulty("past_dynamic_shared", arch, shared=512).run().incidents
    incident = only_incident(faulty("past_dynamic_shared", arch, shared=511))
    assert (incident.rule, incident.thread) == ("out-of-bounds", (127, 0, 0))


@pytest.mark.parametrize(("kernel", "named"), [("heap", "a call to malloc"), ("timing", "SR_CLOCKLO")])
def test_what_has_no_true_value_is_refused(faulty, kernel, named):
    with pytest.raises(UnsupportedError, match=named):
        faulty(kernel).run()


@pytest.mark.parametrize(("line", "named"), [("WARPGROUP.ARRIVE", "WARPGROUP"), ("LDC R5, c[0x0][0x10c]", "0x10c")])
def test_an_unsupported_instruction_is_refused_and_not_skipped(written, line, named):
    machine = written("MOV R5, 0x1", line, STORE, "EXIT")
    with pytest.raises(UnsupportedError, match=named) as raised:
        machine.run()
    assert line_of(machine, raised.value.address) == 1
    assert not machine.changed()
