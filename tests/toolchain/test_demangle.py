import pytest

from warpsmith.diagnostics import InputError
from warpsmith.toolchain.demangle import demangle, select_kernel

ADD, ADD_BIAS = "_Z3addPf", "_Z8add_biasPf"
FLOAT, DOUBLE = "_ZN2ns5scaleIfLi3EEEvPT_", "_ZN2ns5scaleIdLi3EEEvPT_"
NAMES = [ADD, ADD_BIAS, FLOAT, DOUBLE, "plain"]


def test_names_that_are_not_cpp_stand_for_themselves():
    assert demangle([FLOAT, "plain", "i", "_Zbroken"]) == {
        FLOAT: "void ns::scale<float, 3>(float*)",
        "plain": "plain",
        "i": "i",
        "_Zbroken": "_Zbroken",
    }


@pytest.mark.parametrize(
    ("wanted", "kernel"),
    [
        (FLOAT, FLOAT),
        ("void ns::scale<float, 3>(float*)", FLOAT),
        ("ns::scale<double,3>", DOUBLE),
        ("scaleId", DOUBLE),
        ("bias", ADD_BIAS),
        ("add", ADD),
        ("pla", "plain"),
    ],
)
def test_a_kernel_is_found_by_either_name_or_a_unique_part(wanted, kernel):
    assert select_kernel(NAMES, wanted) == kernel


def test_an_ambiguous_name_lists_only_the_matches():
    with pytest.raises(InputError, match="matches 2 kernels") as caught:
        select_kernel(NAMES, "scale")
    assert FLOAT in str(caught.value) and DOUBLE in str(caught.value) and ADD not in str(caught.value)


def test_no_name_selects_the_only_kernel():
    assert select_kernel([ADD], None) == ADD
    with pytest.raises(InputError, match="there are 5 kernels"):
        select_kernel(NAMES, None)


def test_an_unknown_name_lists_the_kernels():
    with pytest.raises(InputError, match=r"add_bias\(float\*\)"):
        select_kernel(NAMES, "banana")
