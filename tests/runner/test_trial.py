"""Verification and the report, over a back end whose kernels are NumPy functions."""

import json
import re
from textwrap import dedent

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import warpsmith
from warpsmith.cli.run import render
from warpsmith.launch.buffers import Buffer
from warpsmith.launch.dtypes import parse_dtype
from warpsmith.launch.model import Outcome, Overrun
from warpsmith.launch.spec import Tolerance
from warpsmith.runner.verify import check_buffer

ADD = "tests/kernels/faulty.cu"


def adds(a, b, c):
    return Outcome({"c": a + b})


class NumpyBackend:
    name = "numpy"

    def __init__(self, kernels):
        self.kernels = kernels

    def execute(self, cubin, launch):
        return self.kernels[cubin.name](*(buffer.initial for buffer in launch.buffers.values()))

    def timer(self, cubins, launch, *, flush_l2):
        return lambda rounds: [[0.05 * (index + 1)] * rounds for index in range(len(cubins))]

    def close(self):
        pass


@pytest.fixture
def run(build, monkeypatch, tmp_path):
    def trial(kernel, baseline=None, reference=None, args=None, **options):
        original, edited = build(ADD), tmp_path / "faulty_new.cubin"
        edited.write_bytes(original.read_bytes())
        (tmp_path / "faulty.launch.json").write_bytes(original.with_suffix(".launch.json").read_bytes())
        backend = NumpyBackend({str(edited): kernel, str(original): baseline})
        monkeypatch.setattr("warpsmith.api.run.open_backend", lambda *_, **__: (backend, []))
        if reference:
            options["reference"] = tmp_path / "reference.py"
            options["reference"].write_text(dedent(reference))
        return warpsmith.run(edited, args={"n": 100} | (args or {}), compare_with=baseline and original, **options)

    return trial


def test_a_right_result_passes_and_gets_its_speed_up(run, tmp_path):
    report = run(adds, adds, save_outputs=tmp_path / "saved")
    assert (report.correctness.passed, report.correctness.max_error) == (True, 0)
    assert (report.comparison.speedup, report.comparison.verdict) == (pytest.approx(2), "faster")
    assert [row["idx"] for row in report.samples] == list(range(10))
    assert all(row["out"] == row["expected"] == pytest.approx(row["a"] + row["b"]) for row in report.samples)
    assert [path.name for path in (tmp_path / "saved").iterdir()] == ["c.npy"]
    assert np.load(tmp_path / "saved/c.npy")[0] == report.samples[0]["out"]
    assert "Speed-up: 2.0000" in render(report)


@pytest.mark.parametrize(
    ("kernel", "problem"),
    [
        (lambda a, b, c: Outcome({}), "left it as it was"),
        (lambda a, b, c: Outcome({"c": a * np.nan}), "100 of the 100 elements of c differ"),
        (lambda a, b, c: Outcome({"c": np.append((a + b)[:-1], c[-1])}), "1 of the 100"),
        (lambda a, b, c: Outcome({"c": a + b}, [Overrun("c", 400, 403)]), "past the end of c.*element 100"),
        (lambda a, b, c: Outcome({"c": a + b, "a": b}), "although it is const"),
    ],
)
def test_a_wrong_result_fails_and_gets_no_speed_up(run, kernel, problem):
    report = run(kernel, adds)
    assert report.failed and report.comparison.speedup is None and report.comparison.verdict is None
    assert re.search(problem, render(report))
    assert json.loads(msgspec.json.encode(report), parse_constant=pytest.fail)["correctness"]["passed"] is False


def test_nan_on_both_sides_passes_only_when_asked(run):
    def nan(a, b, c):
        return Outcome({"c": a * np.nan})

    assert "equal_nan" in run(nan, nan).correctness.problems[0]
    assert run(nan, nan, args={"tolerance": {"equal_nan": True}}).correctness.passed
    assert run(nan, adds, args={"tolerance": {"equal_nan": True, "atol": 1e30}}).failed


def test_with_nothing_to_compare_or_nothing_written_it_is_unchecked(run):
    assert "Results: unchecked" in render(run(adds))
    assert run(lambda *_: Outcome({}), lambda *_: Outcome({})).correctness.passed is None


def test_an_input_whose_name_clashes_gets_a_suffix(run):
    params = [{"name": name} for name in ("idx", "in", "out", "n")]
    row = run(lambda a, b, c: Outcome({"out": a}), args={"params": params}).samples[3]
    assert list(row) == ["idx", "idx_in", "in", "out_in", "out", "expected", "error"]
    assert (row["idx"], row["out"]) == (3, row["idx_in"])


@pytest.mark.parametrize(
    "reference",
    [
        "def add(a, b): return a.astype(float) + b",
        "def reference(a, b, n): print('noise'); return {'c': (a + b)[:n]}",
        "def add(a, b, c): c[:] = a + b",
        "def add(**all): return all['a'] + all['b']",
    ],
)
def test_a_reference_returns_or_updates(run, capsys, reference):
    assert run(adds, reference=reference).correctness.passed
    assert run(lambda a, b, c: Outcome({"c": a * b}), reference=reference).failed
    assert capsys.readouterr().out == ""


def test_a_baseline_that_fails_the_reference_gives_no_speed_up(run):
    report = run(adds, lambda *_: Outcome({}), reference="def add(a, b): return a + b")
    assert report.correctness.passed and report.comparison.speedup is None and "is wrong" in report.notes[0]


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        ("def other(): pass", "no function named add or reference"),
        ("def add(x): pass", "takes x, but the launch has only"),
        ("def add(a): return a[:5]", r"shape \[5\] for c"),
        ("def add(a): return {'z': a}", "returned 'z'"),
        ("def add(a):\n    return 1 / 0", r'(?s)failed:\n  File "[^"]*reference.py", line 2.*ZeroDivisionError'),
        ("def add(:", "SyntaxError"),
    ],
)
def test_a_bad_reference_names_its_cause(run, reference, message):
    with pytest.raises(warpsmith.InputError, match=message):
        run(adds, reference=reference)


def mismatches(actual, expected, **tolerance):
    buffer = Buffer("x", expected.dtype, expected.shape, lambda: np.zeros_like(expected))
    return check_buffer(buffer, actual, expected, Tolerance(**tolerance))[0].mismatches


def test_integers_are_exact_even_where_float64_is_not():
    assert mismatches(np.array([2**62 + 1, -(2**63)]), np.array([2**62, 2**63 - 1]), rtol=1.0) == 2


def test_tiny_results_and_one_huge_one_do_not_loosen_the_tolerance():
    assert mismatches(np.zeros(3, "f4"), np.full(3, 1e-30, "f4")) == 3
    assert mismatches(np.array([1e30, 1.001, 1], "f4"), np.array([1e30, 1, 1], "f4")) == 1
    assert mismatches(np.array([1, np.inf, np.inf], "f4"), np.array([np.inf, np.inf, -np.inf], "f4")) == 2


@pytest.mark.parametrize("name", ["float64", "float32", "float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_one_unit_in_the_last_place_passes_and_a_doubling_does_not(name):
    expected = np.array([3, 4, 20]).astype(parse_dtype(name))
    assert mismatches((expected.view(f"u{expected.itemsize}") + 1).view(expected.dtype), expected) == 0
    assert mismatches(expected + expected, expected) == 3


@settings(derandomize=True, max_examples=150, deadline=None)
@given(arrays("f4", 6), arrays("f4", 6), st.floats(0, 2), st.floats(0, 2), st.booleans())
def test_stated_tolerances_mean_what_they_do_in_numpy(actual, expected, rtol, atol, equal_nan):
    with np.errstate(all="ignore"):
        close = np.isclose(actual.astype(float), expected.astype(float), rtol, atol, equal_nan)
    assert mismatches(actual, expected, rtol=rtol, atol=atol, equal_nan=equal_nan) == (~close).sum()
