"""The statistics, on samples that `benchmarks/timing.py --record` took on a GPU."""

import itertools
import json
from pathlib import Path

import numpy as np
import pytest

from warpsmith.gpu.device import shuffled_rounds
from warpsmith.runner.timing import BUDGET_SECONDS, centre, measure, speedup, summarise

RECORDED = json.loads(Path(__file__).with_name("recorded_samples.json").read_text())


def test_a_kernel_against_itself_is_the_same_in_both_orders():
    one, other = RECORDED["same"]
    for result in (speedup(one, other), speedup(other, one)):
        assert result.verdict == "same" and abs(result.ratio - 1) < 0.005


def test_two_per_cent_more_work_is_seen_in_both_orders():
    longer, shorter = RECORDED["slower"]
    assert (speedup(longer, shorter).verdict, speedup(shorter, longer).verdict) == ("slower", "faster")
    assert speedup(longer, shorter).ratio == pytest.approx(0.98, abs=0.004)


def test_a_few_interrupted_launches_change_nothing():
    longer, shorter = RECORDED["slower"]
    disturbed = [time * (1 if index % 20 else 50) for index, time in enumerate(shorter)]
    assert speedup(longer, disturbed).ratio == pytest.approx(speedup(longer, shorter).ratio, abs=0.001)


@pytest.mark.parametrize("count", [6, 20, 200])
def test_the_interval_holds_the_truth_95_times_in_100(count):
    draws = np.exp(np.random.default_rng(0).normal(0, 0.02, (2000, count)))
    assert 0.93 < np.mean([low <= 1 <= high for _, low, high in map(centre, draws)]) < 0.97


@pytest.mark.parametrize("count", [1, 2])
def test_one_or_two_samples_give_finite_numbers_and_no_verdict(count):
    longer, shorter = (times[:count] for times in RECORDED["slower"])
    result, timing = speedup(longer, shorter), summarise(longer, l2_flushed=True)
    assert np.isfinite([result.ratio, *result.interval, timing.std_ms]).all() and result.verdict == "same"


@pytest.mark.parametrize("period", [2, 3, 4, 8])
def test_a_cycle_in_launch_times_favours_neither_cubin(period):
    slots = [0, 1, 1, 0] * 2
    series = [[], []]
    for position, slot in enumerate(itertools.chain(*itertools.islice(shuffled_rounds(slots), 8000))):
        series[slots[slot]].append(1 if position % period else 1.03)
    assert speedup(*series).ratio == pytest.approx(1, abs=0.002)


class Replay:
    """A timer, and the clock that its launches advance."""

    def __init__(self, series):
        self.sources, self.now = [itertools.cycle(times) for times in series], 0.0

    def __call__(self, rounds):
        taken = [list(itertools.islice(source, rounds)) for source in self.sources]
        self.now += np.sum(taken) / 1000
        return taken

    def measure(self, samples=None):
        return measure(self, samples, lambda: self.now)


def test_sampling_stops_when_the_interval_is_tight_or_the_budget_is_spent():
    quiet, noisy = Replay(RECORDED["slower"]), Replay([[1, 2, 3], [2, 1]])
    low, high = speedup(*quiet.measure()).interval
    noisy.measure()
    assert high - low < 0.0021 and quiet.now < BUDGET_SECONDS / 4
    assert BUDGET_SECONDS < noisy.now < BUDGET_SECONDS + 0.5


def test_warm_up_is_left_out_and_a_count_is_kept_to():
    assert Replay([[500] + [1] * 999]).measure(7) == [[1] * 7]
