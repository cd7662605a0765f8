"""Whole kernels give what they gave on a GPU. `python -m tools.whole_kernels check` covers more architectures."""

import re

import numpy as np
import pytest

from tools.whole_kernels import APPROXIMATE, RECORDED, SOURCES, difference, launch_of
from warpsmith.binary import read_cubin

SOURCE_OF = {
    name: source
    for source in SOURCES
    for name in re.findall(r"^(?:KERNEL\(|extern [^,]* )(\w+)(?:\) \{|\(const)", source.read_text(), re.MULTILINE)
}
CONTROL = SOURCE_OF["recursion"]


@pytest.fixture(scope="module")
def recorded():
    return dict(np.load(RECORDED))


@pytest.fixture
def differences(build, recorded, tmp_path):
    def find(kernels, source, *flags, arch="sm_90", truth=recorded):
        cubin = read_cubin(build(source, *flags, arch=arch))
        found = {name: difference(cubin, launch_of(cubin, name, tmp_path), truth) for name in kernels or cubin.kernels}
        return {name: message for name, message in found.items() if message}

    return find


def test_every_kernel_is_recorded(recorded):
    assert {name for name in recorded if "." not in name} == set(SOURCE_OF) > APPROXIMATE
    assert len(SOURCE_OF) >= 60


@pytest.mark.parametrize("kernel", SOURCE_OF)
def test_matches_the_gpu(kernel, differences):
    assert not differences([kernel], SOURCE_OF[kernel])


@pytest.mark.parametrize("arch", ["sm_80", "sm_120"])
def test_control_flow_of_other_architectures(arch, differences):
    assert not differences(None, CONTROL, arch=arch)


def test_debug_builds(differences):
    kernels = ["recursion", "virtual_calls", "generic_pointers", "module_variables", "reducing_barriers", "printing"]
    assert not differences(kernels, CONTROL, "-G")


def test_one_wrong_bit_shows(differences, recorded):
    truth = recorded | {"collatz": recorded["collatz"].copy(), "printing.printed": "other"}
    truth["collatz"][9] ^= 1
    assert set(differences(["collatz", "printing"], CONTROL, truth=truth)) == {"collatz", "printing"}
