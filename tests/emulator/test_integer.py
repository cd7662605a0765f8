"""Seeded kernels of integer PTX, compiled by ptxas for each architecture, must give what the PTX means.

This is what fixes the meaning of the forms that only some architectures have.
"""

import random

import numpy as np
import pytest

from tests.emulator.integer_cases import CASES, TARGETS, looked_up
from warpsmith.binary.cubin import read_cubin
from warpsmith.emulator.machine import Machine
from warpsmith.emulator.semantics.logic import look_up
from warpsmith.launch.resolve import resolve
from warpsmith.launch.spec import read_request
from warpsmith.toolchain.tools import run_tool

LANES, STEPS_A_KERNEL, UNIFORM_LAUNCHES = 32, 40, 4
EDGES = [0, 1, 2, 31, 32, 33, 63, 64, 0x7F, 0x80, 0xFF, 0x7FFF, 0x8000, 0xFFFF, 0x80008000, 0x7F7F7F7F]
EDGES += [0x7FFFFFFF, 0x80000000, 0xFFFFFFFE, 0xFFFFFFFF, 0, 0xFFFFFFFF]

MODULE = """
.version 9.3
.target {target}
.address_size 64
.visible .const .align 8 .u64 table[{words}];
"""
KERNEL = """
.visible .entry k{number}(.param .u64 output, .param .u64 input) {{
.reg .pred p, q; .reg .b16 h<4>; .reg .b32 a, b, c, d, t, u, ra, rb, rc; .reg .b64 A, B, C, D, T, thread, in, out;
mov.u32 t, %tid.x; cvt.u64.u32 thread, t;
ld.param.u64 in, [input]; mad.wide.u32 in, t, 24, in;
ld.param.u64 out, [output]; mad.wide.u32 out, t, 8, out;
{steps}
ret;
}}
"""
# ptxas uses the uniform datapath for constants that are read once, if a vector instruction takes the result.
STEP = """
ld.{space}.u64 A, [{row}]; ld.{space}.u64 B, [{row}+8]; ld.{space}.u64 C, [{row}+16];
cvt.u32.u64 a, A; cvt.u32.u64 b, B; cvt.u32.u64 c, C;
{ptx};
xor.b64 D, D, thread; st.global.u64 [out+{offset}], D;
"""


def draw(chance):
    low, high = (chance.choice(EDGES) if chance.random() < 0.6 else chance.getrandbits(32) for _ in range(2))
    return high << 32 | low


def draw_row(chance):
    row = [draw(chance) for _ in range(3)]
    row[1] = row[0] ^ chance.choice([0, 1, 1 << 32]) if chance.random() < 0.2 else row[1]
    return row


def step(case, chance, inputs, immediates):
    """The PTX and its result in each thread. `immediates` is the probability that one input is made an immediate."""
    names = [name for name in "abcABC" if f"${name}" in case.ptx]
    fixed = chance.choice(names) if len(names) > 1 and chance.random() < immediates else None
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


def build(folder, target, kernels, uniform, threads):
    text = MODULE.format(target=target, words=3 * STEPS_A_KERNEL)
    for number, steps in enumerate(kernels):
        lines = [
            STEP.format(
                space="const" if uniform else "global",
                row=f"table+{24 * index}" if uniform else "in",
                ptx=ptx,
                offset=8 * threads * index,
            )
            for index, (ptx, _) in enumerate(steps)
        ]
        text += KERNEL.format(number=number, steps="".join(lines))
    (folder / "cases.ptx").write_text(text)
    run_tool("ptxas", f"-arch={target}", "cases.ptx", "-o", "cases.cubin", cwd=folder)
    return read_cubin(folder / "cases.cubin")


def emulate(cubin, kernel, steps, rows, threads):
    """A row of results for each step."""
    numbers = [hex(value) for row in rows for value in row]
    params = [
        {"name": "output", "dtype": "uint64", "shape": [steps, threads], "init": "random"},
        {"name": "input", "buffer": "rows"},
    ]
    table = {"dtype": "uint64", "value": numbers[:3] * STEPS_A_KERNEL}
    spec = {"kernel": kernel, "grid": 1, "block": threads, "params": params}
    spec |= {"globals": {"table": table}, "buffers": {"rows": {"dtype": "uint64", "value": numbers}}}
    machine = Machine(cubin, resolve(cubin, read_request(spec), None))
    assert not machine.run().incidents
    return machine.changed().get("output", machine.launch.buffers["output"].initial) ^ np.arange(
        threads, dtype=np.uint64
    )


def mismatches(folder, target, uniform, immediates, seed=0):
    chance = random.Random(f"{target} {uniform} {immediates} {seed}")
    cases = [case for case in CASES if target in case.targets and not (uniform and case.across_lanes)]
    chance.shuffle(cases)
    inputs = [draw_row(chance) for _ in range(UNIFORM_LAUNCHES if uniform else 4 * LANES)]
    inputs += [] if uniform else [draw_row(chance)] * LANES  # In the last warp, all lanes agree.
    threads = 1 if uniform else len(inputs)
    steps = [step(case, chance, inputs, immediates) for case in cases]
    kernels = [steps[first : first + STEPS_A_KERNEL] for first in range(0, len(steps), STEPS_A_KERNEL)]
    cubin = build(folder, target, kernels, uniform, threads)
    launches = [[row] for row in inputs] if uniform else [inputs]
    for number, own in enumerate(kernels):
        results = np.hstack([emulate(cubin, f"k{number}", len(own), rows, threads) for rows in launches])
        for (ptx, expected), got in zip(own, results, strict=True):
            for row in np.flatnonzero(got != expected)[:1]:
                given = " ".join(map(hex, inputs[row]))
                yield f"k{number}: {ptx} of {given} is {got[row]:#x}, not {expected[row]:#x}"


@pytest.mark.parametrize(
    ("uniform", "immediates"), [(False, 0), (False, 1), (True, 0.4)], ids=["registers", "immediates", "uniform"]
)
@pytest.mark.parametrize("target", TARGETS)
def test_compiled_ptx_gives_what_it_means(tmp_path, target, uniform, immediates):
    wrong = list(mismatches(tmp_path, target, uniform, immediates))
    assert not wrong, "\n".join(wrong)


def test_every_truth_table():
    inputs = 0xF0F0_1234, 0xCCCC_5678, 0xAAAA_9ABC
    for table in range(256):
        assert look_up(table, *(np.array([value], np.uint32) for value in inputs)).item() == looked_up(table, *inputs)
