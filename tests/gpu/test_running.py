"""Launches on a real GPU."""

import json
import time
from textwrap import dedent

import numpy as np
import pytest

from warpsmith.api.run import run
from warpsmith.binary import read_cubin
from warpsmith.diagnostics import InputError, ToolError
from warpsmith.gpu.device import open_gpu
from warpsmith.launch.file import find_launch_file
from warpsmith.launch.resolve import resolve
from warpsmith.launch.spec import read_request

pytestmark = pytest.mark.gpu

FAULTY = "tests/kernels/faulty.cu"


@pytest.fixture(scope="module")
def kernels(build):
    return build("tests/kernels/launches.cu")


@pytest.fixture
def check(kernels, tmp_path):
    """Runs a kernel against the source of a reference function."""

    def passes(args, reference):
        (tmp_path / "reference.py").write_text("import numpy as np\n" + dedent(reference))
        report = run(kernels, args=args, reference=tmp_path / "reference.py", samples=3, save_outputs=tmp_path)
        assert report.correctness.passed, report.correctness
        return report

    return passes


@pytest.mark.parametrize(
    ("example", "args"),
    [
        ("vector_add", {"n": 1000}),
        ("reduction", {}),
        ("transpose", {"rows": 100, "cols": 333}),
        ("sgemm", {}),
        ("sgemm", {"m": 70, "n": 130, "k": 33}),
    ],
)
def test_each_example_matches_the_reference_beside_it(build, example, args):
    correctness = run(build(f"examples/{example}.cu"), args=args, samples=2).correctness
    assert correctness.passed, correctness
    assert correctness.against.endswith(f"{example}.reference.py")


@pytest.mark.parametrize("name", ["_ZN4math5scaleIdEEvT_PKS1_PS1_m", "math::scale<double>", "scaleId", "<double"])
def test_a_cpp_kernel_runs_by_any_of_its_names(check, name):
    check({"kernel": name, "n": 777, "factor": 0.1}, "def scale(factor, in_): return factor * in_")


def test_scalars_and_buffers_of_many_types(check, tmp_path):
    check(
        {"kernel": "mixed", "n": 500, "a": -3, "b": 0.25, "c": 2**60 + 1, "d": True, "e": 8},
        """
        def mixed(h, v, wide):
            return {"low": h.astype(np.float32) * 0.25 + 8 + v[:, 3], "wide": wide + (2**60 - 2)}
        """,
    )
    assert sorted(path.name for path in tmp_path.glob("*.npy")) == ["low.npy", "wide.npy"]
    assert np.load(tmp_path / "wide.npy").min() >= 2**60 - 2


def test_a_struct_by_value(check):
    args = {"kernel": "by_value", "n": 300, "f.shift": -2, "f.slope": 0.3, "f.taps": [1, 2, 30]}
    check(args, "def reference(f_data): return 0.3 * f_data.astype(float) + 28")


def test_a_grid_of_three_dimensions(check):
    args = {"grid": [2, 3, 4], "block": [8, 4, 2], "params": [{"name": "out", "shape": [8, 12, 16]}]}
    reference = "def reference(): return np.fromfunction(lambda z, y, x: x + 100 * y + 10000 * z, (8, 12, 16))"
    check({"kernel": "coordinates", **args}, reference)


def test_dynamic_shared_memory_above_48_kib(check, kernels):
    args = {"kernel": "reverse", "grid": 1, "words": 16000, "params": [{"name": "data", "shape": ["words"]}]}
    check(args | {"shared": "words * 4"}, "def reference(data): return data[::-1]")
    with pytest.raises(InputError, match="allows a block"):
        run(kernels, args=args | {"shared": 500_000})


def test_clusters_from_the_spec_and_from_the_kernel(check):
    args = {"kernel": "neighbour", "grid": 8, "block": 1, "cluster": 4, "params": [{"name": "out", "shape": [8]}]}
    check(args, "def reference(): return [1, 2, 3, 0, 5, 6, 7, 4]")
    check({"kernel": "ranks", "n": 1100}, "def reference(n): return np.arange(n) // 64 % 4")


def test_globals_are_filled_and_compared(check):
    variables = {"weights": {"dtype": "float32", "value": [1, 2, 3, 4]}, "visits": {"dtype": "uint32", "value": 5}}
    reference = "def reference(weights, visits, n): return {'out': np.resize(weights, n), 'visits': visits + n}"
    check({"kernel": "weigh", "n": 100, "globals": variables}, reference)


def test_memory_is_restored_before_every_timed_launch(check):
    args = {"kernel": "once", "grid": 1, "block": 1, "params": [{"name": "count", "shape": 1, "init": "zeros"}]}
    assert check(args, "def reference(): return [1]").timing.samples == 3


def test_with_nothing_to_compare_the_result_is_unchecked(kernels):
    report = run(kernels, args={"kernel": "nothing"}, flush_l2=False)
    assert report.correctness.passed is None
    assert report.timing.median_ms > 0


@pytest.mark.parametrize(
    ("flag", "problem"),
    [
        ("-DWRITES_NOTHING", "left it as it was"),
        ("-DWRITES_NAN", "1000 of the 1000"),
        ("-DWRITES_PAST", "element 1000"),
    ],
)
def test_a_broken_kernel_fails_and_gets_no_speed_up(build, command, flag, problem):
    options = ("--compare-with", build(FAULTY), "--args", '{"n": 1000}', "--samples", 8)
    report = json.loads(command("run", build(FAULTY, flag), *options, "--format", "json", status=3).stdout)
    assert report["correctness"]["passed"] is False
    assert problem in report["correctness"]["problems"][0]
    assert report["comparison"]["speedup"] is None and report["comparison"]["verdict"] is None


def test_a_cubin_for_another_architecture_is_refused_by_both_names(build):
    with pytest.raises(InputError, match=r"sm_75.*sm_90"):
        run(build(FAULTY, arch="sm_75"), device="gpu")


@pytest.mark.parametrize("samples", [1, 2])
def test_one_or_two_samples_give_finite_numbers(build, command, samples):
    cubin = build(FAULTY)
    done = command("run", cubin, "--compare-with", cubin, "--samples", samples, "--format", "json")
    report = json.loads(done.stdout, parse_constant=pytest.fail)
    assert report["timing"]["samples"] == samples
    assert np.isfinite([*report["timing"].values(), *report["comparison"]["interval"]]).all()


def test_a_kernel_against_itself_is_the_same_from_idle_in_both_orders(build):
    cubins = [build(FAULTY), build(FAULTY, "-DANOTHER_BUILD")]
    for one, other in (cubins, cubins[::-1]):
        time.sleep(1)
        assert run(one, compare_with=other, args={"n": 1 << 23}).comparison.verdict == "same"


@pytest.mark.parametrize(("mode", "message"), [(1, "outside its memory"), (2, "did not finish"), (3, "mode != 3")])
def test_a_fault_or_a_hang_is_a_clear_error_and_the_next_run_works(kernels, mode, message):
    cubin = read_cubin(kernels)

    def launch(**args):
        return resolve(cubin, read_request({"grid": 1, "block": 1, **args}), find_launch_file(kernels))

    with open_gpu(timeout=2) as gpu:
        with pytest.raises(ToolError, match=message):
            gpu.execute(cubin, launch(kernel="misbehave", mode=mode))
        assert gpu.execute(cubin, launch(kernel="coordinates")).changed["out"][0] == 0
