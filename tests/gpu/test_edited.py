"""Listings edited as text. Anywhere, they assemble; on a GPU, they still give the right results."""

import itertools
import re
import shutil

import pytest

from warpsmith.api.run import run
from warpsmith.binary import read_cubin
from warpsmith.toolchain.tools import run_tool

INSTRUCTION = re.compile(r"^\s*\[B[^\]]*\].*;.*$", re.MULTILINE)
STORE = re.compile(r"^\s*\[(B.{6})[^\]]*\].*\bSTG\.E [^;]*, (R\d+) ;", re.MULTILINE)

MAKES_ONE = """\
  [B------:R-:W-:-:S01] MOV R100, RZ ;
  [B------:R-:W-:-:S06] MOV R101, RZ ;
.L_eighths:
  [B------:R-:W-:-:S01] FADD R100, R100, 0.125 ;
  [B------:R-:W-:-:S06] IADD3 R101, R101, 0x1, RZ ;
  [B------:R-:W-:Y:S13] ISETP.LT.AND P0, PT, R101, {rounds:#x}, PT ;
  [B------:R-:W-:-:S05] @P0 BRA `(.L_eighths) ;
"""


def scale_every_store(text, rounds=8):
    """A new loop sums eighths, and each result is multiplied by that sum, in a new register, before it is stored."""
    registers = itertools.count(102)

    def scaled(store):
        register = f"R{next(registers)}"
        return (
            f"  [{store[1]}:R-:W-:-:S06] NOP ;\n  [B------:R-:W-:-:S08] FMUL {register}, {store[2]}, R100 ;\n"
            + store[0].removesuffix(f"{store[2]} ;")
            + f"{register} ;"
        )

    text, stores = STORE.subn(scaled, text)
    assert stores >= 16
    return INSTRUCTION.sub(lambda first: MAKES_ONE.format(rounds=rounds) + first[0], text, count=1)


def add_nops(text):
    turns = itertools.cycle(["", "", "\n  [B------:R-:W-:-:S01] NOP ;"])
    return INSTRUCTION.sub(lambda instruction: instruction[0] + next(turns), text)


@pytest.fixture
def edit(command, tmp_path):
    def edited(cubin, change):
        shutil.rmtree(tmp_path / "build", ignore_errors=True)
        command("disasm", cubin)
        listing = tmp_path / "build" / f"{cubin.stem}.cuasm"
        listing.write_text(change(listing.read_text()))
        command("assemble", listing)
        return listing.with_name(f"{cubin.stem}_new.cubin")

    return edited


def test_the_edited_sgemm_assembles_with_its_loop_and_more_registers(build, edit):
    original = build("examples/sgemm.cu")
    edited = edit(original, scale_every_store)
    assert read_cubin(original).kernels["sgemm"].registers < 100 < 117 < read_cubin(edited).kernels["sgemm"].registers
    assert re.search(r"(\.L_\w+):\n.*FADD R100, R100, 0.125 ;\n.*\n.*\n.*@P0 BRA `\(\1\)", run_tool("nvdisasm", edited))


@pytest.mark.gpu
@pytest.mark.parametrize(("rounds", "right"), [(8, True), (7, False)])
def test_the_edited_sgemm_gives_the_reference_result_only_if_its_loop_is_right(
    build, edit, pytestconfig, rounds, right
):
    original = build("examples/sgemm.cu")
    edited = edit(original, lambda text: scale_every_store(text, rounds))
    reference = pytestconfig.rootpath / "examples/sgemm.reference.py"
    assert run(edited, compare_with=original, reference=reference, samples=2).correctness.passed is right


@pytest.mark.gpu
@pytest.mark.parametrize("kernel", ["prints", "calls", "recurses", "calls_indirectly", "cooperates", "jumps"])
def test_a_nop_after_every_third_instruction_changes_no_result(build, edit, kernel):
    original = build("tests/kernels/control_flow.cu")
    edited = edit(original, add_nops)
    args = {"kernel": kernel, "n": 1024, "options": {"cooperative": kernel == "cooperates", "stack_bytes": 4096}}
    report = run(edited, compare_with=original, args=args, samples=1, timeout=3)
    assert report.correctness.passed, report.correctness
    assert report.printed == ("thread 5 of 1024\n" if kernel == "prints" else "")


def test_every_kind_of_control_flow_assembles_with_nops(build, edit):
    original = build("tests/kernels/control_flow.cu")
    before, after = read_cubin(original), read_cubin(edit(original, add_nops))
    assert len(before.kernels) == 6
    assert all(after.code[kernel].size > 1.15 * before.code[kernel].size for kernel in before.kernels)
