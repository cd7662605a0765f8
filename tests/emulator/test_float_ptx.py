"""Floating-point PTX gives the GPU's bits, whatever it is compiled for. `python -m tools.float_ptx` runs all of it."""

import pytest

from tools.float_ptx.cases import CASES
from tools.float_ptx.running import mismatches

UNREADABLE = "cvt.rni.bf16.bf16 d,a"
"""It compiles to FRND.BF16 in an encoding that the tables lack."""
SAMPLED = 6


@pytest.mark.parametrize(("turn", "architecture"), list(enumerate([75, 80, 86, 90, 100, 120])))
def test_results_are_those_of_the_gpu(turn, architecture):
    """Each architecture runs all that is new in it, and a share of the rest."""
    cases = [
        case
        for index, case in enumerate(CASES)
        if case.since == architecture or (case.since < architecture and index % SAMPLED == turn)
    ]
    assert mismatches([case for case in cases if case.text != UNREADABLE], architecture) == []
