"""Reading cubins, against what ptxas and cuobjdump say of them."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.program.support import SOURCE, assembled, built, listings, with_nops
from warpsmith.binary import Cubin, Parameter, Variable, read_cubin
from warpsmith.binary.dwarf import Cursor, leb128
from warpsmith.binary.elf import HEADER
from warpsmith.binary.placement import Placement
from warpsmith.diagnostics import InputError
from warpsmith.toolchain.tools import call_tool, run_tool

PTX = """.version 8.8
.target sm_90
.address_size 64
.visible .entry shaped(.param .u8 tag, .param .align 4 .b8 large[8000], .param .u64 out)
.reqntid 32, 4, 1
.reqnctapercluster 2, 1, 1
{ ret; }
"""


def from_ptx(arch, folder):
    (folder / "shaped.ptx").write_text(PTX)
    run_tool("ptxas", f"-arch={arch}", folder / "shaped.ptx", "-o", folder / "shaped.cubin")
    return read_cubin(folder / "shaped.cubin")


@pytest.mark.parametrize("arch", ["sm_80", "sm_90"])
def test_kernels_are_as_ptxas_reports_them(arch, tmp_path):
    path = tmp_path / "kernels.cubin"
    report = call_tool("nvcc", "-cubin", f"-arch={arch}", "-Xptxas", "-v", SOURCE, "-o", path).stderr
    parts = re.split(r"Compiling entry function '(\w+)'", report)
    kernels = read_cubin(path).kernels
    assert set(kernels) == set(parts[1::2])
    for name, text in zip(parts[1::2], parts[2::2], strict=True):
        units = ("registers", "barriers", "bytes smem", "bytes cumulative stack")
        expected = [int(found[1]) if (found := re.search(rf"(\d+) {unit}", text)) else 0 for unit in units]
        kernel = kernels[name]
        assert [kernel.registers, kernel.barriers, kernel.shared_bytes, kernel.stack_bytes] == expected, name


def test_parameters_bounds_and_variables():
    kernel = built().kernels["_Z6groupsPKfPfi"]
    assert kernel.parameters == (Parameter(0, 8), Parameter(8, 8), Parameter(16, 4))
    assert (kernel.max_threads, kernel.required_block, kernel.required_cluster) == (128, None, None)
    for cubin in (built(), built("sm_90", "-rdc=true")):
        assert (cubin.variables["counter"], cubin.variables["table"]) == (
            Variable(16, "global"),
            Variable(64, "constant"),
        )
        assert "_Z6scaledf" not in cubin.kernels


@pytest.mark.parametrize("arch", ["sm_90", "sm_90a", "sm_100", "sm_100a", "sm_100f", "sm_121a"])
def test_targets_large_parameters_and_required_shapes(arch, tmp_path):
    cubin = from_ptx(arch, tmp_path)
    kernel = cubin.kernels["shaped"]
    assert str(cubin.target) == arch
    assert kernel.parameters == (Parameter(0, 1), Parameter(4, 8000), Parameter(8008, 8))
    assert (kernel.required_block, kernel.required_cluster) == ((32, 4, 1), (2, 1, 1))
    assert cubin.elf.rewritten({}, {}) == cubin.to_bytes()


def with_header(**fields):
    return HEADER.pack(*built().elf.header._replace(**fields)) + built().to_bytes()[HEADER.size :]


@pytest.mark.parametrize(("flags", "target"), [(0x5A055A, "sm_90"), (0x5A0D5A, "sm_90a"), (0x500550, "sm_80")])
def test_the_older_abi_has_the_architecture_in_the_low_byte(flags, target):
    image = with_header(ident=b"\x7fELF\x02\x01\x01\x33\x07", flags=flags)
    assert str(Cubin.parse(image, "old.cubin").target) == target


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (lambda: b"", "is empty"),
        (lambda: b".version 8.0", "not a cubin"),
        (lambda: with_header(machine=62), "not for a 64-bit NVIDIA GPU"),
        (lambda: with_header(flags=70 << 8), "is for sm_70"),
        (lambda: with_header(shoff=1 << 62), "damaged"),
        (lambda: built().to_bytes()[:30], "truncated"),
        (lambda: built().to_bytes()[:-1], "truncated"),
    ],
)
def test_what_is_not_a_whole_cubin_is_refused(image, message):
    with pytest.raises(InputError, match=rf"bad\.cubin.*{message}"):
        Cubin.parse(image(), "bad.cubin")


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.data())
def test_a_damaged_file_is_read_or_gets_a_clean_error(data):
    cubin = built()
    image = bytearray(cubin.to_bytes())
    read = (".symtab", ".debug_frame", ".debug_line", ".nv.info", ".nv.info.jump", ".rela.debug_frame", ".text.calls")
    spans = [(cubin.elf.by_name[name].offset, cubin.elf.by_name[name].size) for name in read]
    spans += [(0, HEADER.size), (cubin.elf.header.shoff, len(image) - cubin.elf.header.shoff)]
    random = data.draw(st.randoms(use_true_random=True))
    start, size = random.choice(spans)
    for _ in range(3):
        image[start + random.randrange(size)] = random.choice([0, 1, 0x7F, 0xFF, random.randrange(256)])
    try:
        damaged = Cubin.parse(bytes(image), "bad.cubin")
        assert all(kernel.registers >= 0 for kernel in damaged.kernels.values())
        assert all(variable.size >= 0 for variable in damaged.variables.values())
        assembled(with_nops(listings(damaged, *(damaged.code.keys() & {"jump", "calls"})).cuasm))
    except InputError as error:
        assert str(error)


@settings(derandomize=True)
@given(st.integers(-(1 << 63), 1 << 63))
def test_leb128_reads_back(value):
    assert Cursor(leb128(value, signed=True)).signed() == value
    assert Cursor(leb128(abs(value))).unsigned() == abs(value)


@settings(derandomize=True)
@given(st.lists(st.none() | st.integers(0, 19), min_size=1, max_size=30))
def test_a_placement_keeps_offsets_in_order_whatever_the_edit(origins):
    offsets = list(map(Placement(origins, 20 * 16, {}).offset, range(0, 21 * 16, 16)))
    assert offsets == sorted(offsets)
    assert (offsets[0], offsets[-1]) == (0, 16 * len(origins))


def test_a_function_starts_at_zero_wherever_another_symbol_at_its_start_goes():
    assert Placement([None, 0, 1], 32, {0: 16}).offset(0) == 0
