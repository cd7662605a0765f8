import pytest

from benchmarks.fuzz import READERS, outcomes


@pytest.mark.parametrize("reader", READERS)
def test_mutated_inputs_give_only_clean_errors(reader):
    assert set(outcomes(reader, 60, seed=0)) == {"accepted", "refused"}
