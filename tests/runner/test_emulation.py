"""`run --device cpu` as a user meets it."""

import json
import os
import shutil

import pytest

import warpsmith
from tests.conftest import ROOT

SOURCE = "tests/kernels/emulated.cu"
NO_GPU = os.environ | {"CUDA_VISIBLE_DEVICES": ""}


def line_of(text):
    return next(n for n, line in enumerate((ROOT / SOURCE).read_text().splitlines(), start=1) if text in line)


def spec(kernel, **rest):
    return json.dumps({"kernel": kernel, "grid": [1], "block": [64], "n": 64} | rest)


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("vector_add", {"n": 1000}),
        ("reduction", {"n": 5000}),
        ("transpose", {"rows": 70, "cols": 45}),
        ("sgemm", {"m": 70, "n": 65, "k": 33}),
    ],
)
def test_every_example_gives_its_reference(build, name, args):
    report = warpsmith.run(build(f"examples/{name}.cu"), args=args, device="cpu")
    assert (report.correctness.passed, report.device, report.timing) == (True, "cpu", None)
    assert [finding for finding in report.findings if finding.severity == "error"] == []


def test_auto_falls_back_says_so_and_gives_counters_but_no_time(build, command):
    cubin = build(SOURCE)
    done = command("run", cubin, "--args", spec("scale", n=40), "--compare-with", cubin, "-f", "json", env=NO_GPU)
    report = json.loads(done.stdout)
    assert "ran in the emulator" in done.stderr
    assert (report["device"], report["timing"], report["comparison"]["speedup"]) == ("cpu", None, None)
    # 40 floats are 5 sectors, in each of two loads and one store. The second warp splits at the bounds check.
    assert (report["counters"]["global_sectors"], report["counters"]["branch_splits"]) == (15, 1)
    (add,) = (each for each in report["instructions"] if each["instruction"].startswith("FADD"))
    assert (add["line"], add["counters"]["thread_instructions"]) == (line_of("a[i] + b[i]"), 40)
    assert "wavefronts  splits" in command("run", cubin, "--args", spec("scale"), "--counts", env=NO_GPU).stdout


@pytest.mark.gpu
def test_auto_emulates_a_cubin_that_the_gpu_cannot_run(build):
    report = warpsmith.run(build(SOURCE, arch="sm_75"), args=spec("scale"))
    assert report.device == "cpu"
    assert "is for sm_75, which this GPU" in report.notes[0]


def test_a_fault_names_the_source_line_the_listing_line_and_the_thread(build, command, tmp_path):
    for path in build(SOURCE).parent.iterdir():
        shutil.copy(path, tmp_path)
    listing = warpsmith.disasm(tmp_path / "emulated.cubin", output_dir=tmp_path).cuasm
    options = ("--args", spec("overrun", n=40), "--device", "cpu")
    report = json.loads(command("run", "emulated.cubin", *options, "-f", "json", status=3).stdout)
    (finding,) = report["findings"]
    assert (finding["rule"], finding["line"], finding["thread"]) == ("out-of-bounds", line_of("i <= n"), [40, 0, 0])
    assert finding["instruction"] in listing.read_text().splitlines()[finding["listing_line"] - 1]
    assert report["correctness"]["passed"] is False
    assert (
        f"emulated.cuasm:{finding['listing_line']}: error:"
        in command("run", "emulated.cubin", *options, status=3).stdout
    )
    listing.write_text(listing.read_text().replace("FADD", "FMUL"))
    assert warpsmith.run(tmp_path / "emulated.cubin", args=options[1], device="cpu").findings[0].listing_line is None


def test_a_race_fails_the_run_although_it_finishes(build):
    report = warpsmith.run(build(SOURCE), args=spec("racy"), device="cpu")
    (race,) = (finding for finding in report.findings if finding.rule == "shared-race")
    assert (report.failed, report.correctness.passed, race.line) == (True, None, line_of("63 - threadIdx.x"))
    assert "the other is STS" in race.message


def test_an_endless_loop_stops_at_the_step_limit(build, command):
    done = command("run", build(SOURCE), "--args", spec("endless"), "--device", "cpu", "--step-limit", "500", status=3)
    assert "500 instructions without ending" in done.stdout and "incomplete" in done.stdout


def test_what_is_lacking_is_refused_by_name_and_line_once_it_is_reached(build, command):
    params = [{"name": "texture", "dtype": "uint64", "value": 0}]
    done = command("run", build(SOURCE), "--args", spec("sampled", params=params), "--device", "cpu", status=1)
    assert "lacks TEX" in done.stderr and f"emulated.cu:{line_of('tex1D')}" in done.stderr and not done.stdout
    buffer = {"name": "c", "shape": [64]}
    command("run", build(SOURCE), "--args", spec("sampled", params=[*params, buffer], n=0), "--device", "cpu")
