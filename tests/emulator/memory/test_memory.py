import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.emulator.memory.cases import FOLDER, LAUNCHES, bank_launch, launch_of, noise
from warpsmith import encode
from warpsmith.binary import Cubin, read_cubin
from warpsmith.emulator import updates
from warpsmith.emulator.machine import Machine
from warpsmith.isa import instruction_set

FAULTS = {
    **{f"{what}_outside": "out-of-bounds" for what in ("global_load", "global_store", "global_atomic", "generic")},
    **{f"{what}_outside": "out-of-bounds" for what in ("shared_load", "shared_store", "local", "constant")},
    **{f"{space}_misaligned": "misaligned-access" for space in ("global", "shared", "local", "constant")},
    **dict.fromkeys(("read_after_write", "write_after_read", "race_after_fence_and_barrier"), "shared-race"),
    "write_after_write": "shared-store-race",
    "unset": "unset-shared",
}
WORDS = noise(512, 3).astype(np.uint32)


@pytest.fixture
def cubin_of(build):
    return lambda source, arch="sm_90": read_cubin(build(FOLDER / f"{source}.cu", arch=arch))


def emulate(cubin, launch):
    machine = Machine(cubin, launch, step_limit=20_000)
    return machine.run(), machine.changed().get("out", launch.buffers["out"].initial)


@pytest.mark.parametrize("arch", ["sm_75", "sm_80", "sm_90", "sm_100", "sm_120"])
@pytest.mark.parametrize("source", LAUNCHES)
def test_results_are_the_gpus(cubin_of, source, arch):
    cubin, recorded, wrong = cubin_of(source, arch), np.load(FOLDER / "recorded.npz"), {}
    for kernel in cubin.kernels:
        record, out = emulate(cubin, LAUNCHES[source](cubin, kernel))
        if record.incidents or (out != recorded[kernel]).any():
            wrong[kernel] = int((out != recorded[kernel]).sum()), [each.message for each in record.incidents.values()]
    assert cubin.kernels
    assert not wrong, str(wrong)


def test_a_load_gives_zeros_where_its_last_predicate_is_false(cubin_of):
    """cuBLAS has this form for sm_75 and sm_80. Here it replaces a guarded load into zeroed registers."""
    cubin = cubin_of("forms", "sm_75")
    isa, section, content = instruction_set(cubin.target.architecture), cubin.code["guarded_loads"], cubin.to_bytes()
    words = [content[at : at + 16] for at in range(section.offset, section.offset + section.size, 16)]
    ((word, text),) = (
        (word, text) for word in words if "LDG" in (text := isa.decode(int.from_bytes(word, "little")).text())
    )
    guard, load = text.split(" ", 1)
    line = f"[B------:R-:W2:-:S01] {load}, {guard[1:]} ;"
    edited = Cubin.parse(content.replace(word, encode(line, "sm_75")), cubin.name)
    record, out = emulate(edited, LAUNCHES["forms"](edited, "guarded_loads"))
    assert not record.incidents
    assert (out == np.load(FOLDER / "recorded.npz")["guarded_loads"]).all()


def test_wavefronts_are_nsight_computes(cubin_of):
    cubin, ours = cubin_of("banks"), {}
    for kernel in cubin.kernels:
        record, _ = emulate(cubin, bank_launch(cubin, kernel))
        ours[kernel] = [counts.wavefronts for _, counts in sorted(record.counts.items()) if counts.wavefronts]
    assert ours == json.loads((FOLDER / "banks.json").read_text())["wavefronts"]


def test_counters_are_nsight_computes(cubin_of):
    """Two kernels' counters depend on their input, so it is the one that was profiled."""
    x = np.arange(1, (1 << 22) + 1, dtype=np.uint32) * np.uint32(0x9E3779B1)
    for shift, factor in ((16, 0x7FEB352D), (15, 0x846CA68B)):
        x = (x ^ x >> shift) * np.uint32(factor)
    words = (((x ^ x >> 16) >> 8).astype(np.float32) / (1 << 24)).view(np.uint32)
    fields = {"warp_instructions": "executions", "thread_instructions": "lanes"}
    fields |= {"global_sectors": "sectors", "shared_wavefronts": "wavefronts"}
    cubin, cases, ours = cubin_of("labelled"), json.loads((FOLDER / "labelled.json").read_text()), {}
    for kernel, case in cases.items():
        launch = launch_of(cubin, kernel, words, grid=case["grid"], block=case["block"], n=1 << 16, out_words=len(x))
        counts = Machine(cubin, launch).run().counts.values()
        ours[kernel] = {key: sum(getattr(each, field) for each in counts) for key, field in fields.items()}
    assert ours == {kernel: case["counters"] for kernel, case in cases.items()}


@pytest.mark.parametrize("arch", ["sm_75", "sm_90"])
@pytest.mark.parametrize(("kernel", "rule"), FAULTS.items())
def test_a_fault_is_pinned_on_its_thread(cubin_of, kernel, rule, arch):
    cubin = cubin_of("faults", arch)
    record, _ = emulate(cubin, launch_of(cubin, kernel, WORDS, grid=4, block=128, out_words=512))
    found = [(each.rule, each.block, each.thread, each.lanes) for each in record.incidents.values()]
    assert found == [(rule, (2, 0, 0), (70, 0, 0), 1)]


@pytest.mark.parametrize("arch", ["sm_75", "sm_90"])
@pytest.mark.parametrize("kernel", ["bytes", "within_a_warp", "named_barriers", "atomics", "flags"])
def test_a_right_kernel_raises_no_alarm(cubin_of, kernel, arch):
    cubin = cubin_of("faults", arch)
    record, out = emulate(cubin, launch_of(cubin, f"right_{kernel}", WORDS, grid=4, block=128, out_words=512))
    assert not record.incidents
    assert (out == WORDS[np.arange(512) ^ 32]).all()


UPDATES = [updates.INCREMENT, updates.DECREMENT, updates.EXCHANGE, updates.COMPARE_AND_SWAP]
UPDATES += [updates.combining(np.add), updates.FLOAT_SUMS["F32"]]
VALUES = st.sampled_from([0, 1, 2, 0x3F800000, 0xCB800001, 0x7F800000, 0xFF800000])


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.sampled_from(UPDATES), st.lists(st.tuples(st.integers(0, 2), VALUES, VALUES), min_size=1, max_size=24))
def test_atomics_act_lane_after_lane(how, lanes):
    indices, *values = np.array(lanes, np.uint32).T
    values = values if how is updates.COMPARE_AND_SWAP else values[:1]
    cells, expected, olds = np.zeros(3, np.uint32), np.zeros(3, np.uint32), []
    with np.errstate(all="ignore"):
        for lane, index in enumerate(indices):
            olds.append(expected[index])
            expected[[index]] = how.step(expected[[index]], *(value[[lane]] for value in values))
        assert updates.apply(cells, indices.astype(np.intp), how, values).tolist() == olds
    assert (cells == expected).all()
