"""The C library is the oracle, as it formats what a GPU prints."""

import ctypes
import struct
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from warpsmith.emulator.formats import MAX_FIELD, parse_format

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="compares with glibc")
quick = settings(derandomize=True, max_examples=300, deadline=None)
starts = st.builds(
    "%{}{}{}".format,
    st.text("-+ #0", max_size=3),
    st.sampled_from(["", "1", "9", "30"]),
    st.sampled_from(["", ".", ".0", ".1", ".5", ".20"]),
)


def agrees(text, argument, bits):
    buffer = ctypes.create_string_buffer(1024)
    ctypes.CDLL(None).snprintf(buffer, len(buffer), text.encode(), argument)
    _, conversion, _ = parse_format(text)
    assert conversion.render(bits) == buffer.value.decode()


@quick
@given(starts, st.sampled_from(["hh", "h", "", "l", "ll"]), st.sampled_from("diuoxX"), st.integers(0, 2**64 - 1))
def test_integers(start, length, letter, value):
    agrees(start + length + letter, ctypes.c_uint64(value), value)


@quick
@given(starts, st.sampled_from("fFeEgGaA"), st.floats())
def test_reals(start, letter, value):
    agrees(start + letter, ctypes.c_double(value), struct.unpack("<Q", struct.pack("<d", value))[0])


def test_what_is_no_conversion_stands_for_itself():
    assert "".join(parse_format("5%% %n %y %")) == "5% %n %y %"


def test_a_huge_field_is_cut():
    assert len(parse_format("%" + "9" * 5000 + "d")[1].render(1)) == MAX_FIELD
    assert parse_format("%*d")[1].render(1, 2**31) == "1".ljust(MAX_FIELD)
