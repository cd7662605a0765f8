"""Seeded kernels of integer PTX, compiled by ptxas for each architecture, must give what the PTX means.

This is what fixes the meaning of the forms that only some architectures have.
"""

import random

import numpy as np
import pytest
from tests.emulator.integer_cases import CASES, looked_up

from warpsmith.binary.cubin import read_cubin
from warpsmith.emulator.machine import Machine
from warpsmith.emulator.semantics.logic import look_up
from warpsmith.launch.resolve import resolve
from warpsmith.launch.spec import read_request
from warpsmith.toolchain.tools import run_tool

ROWS, LANES, STEPS_A_KERNEL = 64, 32, 24
EDGES = [0, 1, 2, 31, 32, 33, 63, 64, 0x7F, 0x80, 0xFF, 0x7FFF, 0x8000, 0xFFFF, 0x80008000, 0x7F7F7F7F]
EDGES += [0x7FFFFFFF, 0x80000000, 0xFFFFFFFE, 0xFFFFFFFF, 0, 0xFFFFFFFF]

KERNEL = """
.visible .entry k{number}(.param .u64 output, .param .u64 input) {{
.reg .pred p, q; .reg .b32 a, b, c, d, t, u, ra, rb, rc; .reg .b64 A, B, C, D, T, out;
mov.u32 t, %ctaid.x; mov.u32 u, %tid.x; mad.lo.u32 u, t, 32, u;
ld.param.u64 out, [output]; mad.wide.u32 out, u, 8, out;
{load}
cvt.u32.u64 a, A; cvt.u32.u64 b, B; cvt.u32.u64 c, C;
{steps}
ret;
}}
"""
LOADS = {
    "lanes": "ld.param.u64 T, [input]; mad.wide.u32 T, u, 24, T;"
    "ld.global.u64 A, [T]; ld.global.u64 B, [T+8]; ld.global.u64 C, [T+16];",
    # What depends only on the block goes to the uniform datapath.
    "uniform": "mov.u64 T, table; mad.wide.u32 T, t, 24, T;"
    "ld.const.u64 A, [T]; ld.const.u64 B, [T+8]; ld.const.u64 C, [T+16];",
}


def draw(chance):
    low, high = (chance.choice(EDGES) if chance.random() < 0.6 else chance.getrandbits(32) for _ in range(2))
    return high << 32 | low


def draw_row(chance):
    row = [draw(chance) for _ in range(3)]
    row[1] = row[0] ^ chance.choice([0, 1, 1 << 32]) if chance.random() < 0.2 else row[1]
    return row


def step(case, chance, inputs, immediates):
    """The PTX, perhaps with one input as an immediate, and the result in each thread."""
    names = [name for name in "abcABC" if f"${name}" in case.ptx]
    fixed = chance.choice(names) if immediates and len(names) > 1 else None
    ptx, columns = case.ptx, []
    for name in names:
        mask = (1 << (64 if name.isupper() else 32)) - 1
        if name == fixed:
            value = draw(chance) & mask
            ptx = ptx.replace(f"${name}", hex(value))
            columns.append([value] * len(inputs))
        else:
            columns.append([row["abc".index(name.lower())] & mask for row in inputs])
    if case.across_lanes:
        warps = [[column[first : first + LANES] for column in columns] for first in range(0, len(inputs), LANES)]
        results = [case.result(lane, *warp) for warp in warps for lane in range(LANES)]
    else:
        results = list(map(case.result, *columns))
    narrow = "$d" in ptx
    ptx += "; cvt.u64.u32 D, d" * narrow
    return ptx.replace("$", ""), np.array([value % (1 << (32 if narrow else 64)) for value in results], np.uint64)


def check(folder, version, datapath, seed, immediates):
    chance = random.Random(f"{version} {datapath} {seed}")
    uniform = datapath == "uniform"
    cases = [case for case in CASES if case.since <= version and not (uniform and case.across_lanes)]
    chance.shuffle(cases)
    inputs = [draw_row(chance) for _ in range(ROWS)]
    if not uniform:
        inputs += [draw_row(chance) for _ in range(ROWS)] + [draw_row(chance)] * LANES
    blocks = len(inputs) if uniform else len(inputs) // LANES
    threads = blocks * LANES
    steps = [step(case, chance, inputs, immediates) for case in cases]
    kernels = [steps[first : first + STEPS_A_KERNEL] for first in range(0, len(steps), STEPS_A_KERNEL)]
    numbers = [value for row in inputs for value in row]
    text = f".version 8.8\n.target sm_{version}\n.address_size 64\n"
    text += f".const .align 8 .u64 table[] = {{{', '.join(map(hex, numbers))}}};\n"
    for number, own in enumerate(kernels):
        lines = [f"{ptx}; st.global.u64 [out+{8 * threads * index}], D;" for index, (ptx, _) in enumerate(own)]
        text += KERNEL.format(number=number, load=LOADS[datapath], steps="\n".join(lines))
    (folder / "cases.ptx").write_text(text)
    run_tool("ptxas", f"-arch=sm_{version}", "cases.ptx", "-o", "cases.cubin", cwd=folder)
    np.save(folder / "input.npy", np.array(numbers, np.uint64))
    cubin, wrong = read_cubin(folder / "cases.cubin"), []
    for number, own in enumerate(kernels):
        params = [
            {"name": "output", "dtype": "uint64", "shape": [len(own), threads], "init": "random"},
            {"name": "input", "dtype": "uint64", "init": str(folder / "input.npy")},
        ]
        spec = {"kernel": f"k{number}", "grid": blocks, "block": LANES, "params": params}
        machine = Machine(cubin, resolve(cubin, read_request(spec), None))
        assert not machine.run().incidents
        for (ptx, expected), got in zip(own, machine.changed()["output"], strict=True):
            repeats = threads // len(inputs)
            for thread in np.flatnonzero(got != expected.repeat(repeats))[:1]:
                given = " ".join(map(hex, inputs[thread // repeats]))
                wrong.append(f"k{number}: {ptx} of {given} is {got[thread]:#x}, not {expected[thread // repeats]:#x}")
    assert not wrong, "\n".join(wrong)


@pytest.mark.parametrize("immediates", [False, True])
@pytest.mark.parametrize("datapath", LOADS)
@pytest.mark.parametrize("version", [75, 90, 100, 120])
def test_compiled_ptx_gives_what_it_means(tmp_path, version, datapath, immediates):
    check(tmp_path, version, datapath, 0, immediates)


def test_every_truth_table():
    inputs = 0xF0F0_1234, 0xCCCC_5678, 0xAAAA_9ABC
    for table in range(256):
        assert look_up(table, *(np.array([value], np.uint32) for value in inputs)).item() == looked_up(table, *inputs)
