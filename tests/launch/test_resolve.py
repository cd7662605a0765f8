import json
import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from warpsmith.binary import read_cubin
from warpsmith.diagnostics import InputError
from warpsmith.launch.expressions import evaluate
from warpsmith.launch.file import find_launch_file
from warpsmith.launch.resolve import resolve
from warpsmith.launch.spec import Spec, read_request

ADD = "tests/kernels/faulty.cu"
MANY = "tests/kernels/launches.cu"


@pytest.fixture(scope="module")
def launch(build):
    def resolved(args, source=ADD, *, with_file=True):
        cubin = build(source)
        return resolve(read_cubin(cubin), read_request(args), find_launch_file(cubin) if with_file else None)

    return resolved


@pytest.mark.parametrize("with_file", [True, False])
def test_n_alone_sizes_the_buffers_and_the_grid(launch, with_file):
    made = launch('{"n": 1000}', with_file=with_file)
    assert made.call.grid == (4, 1, 1)
    assert [buffer.shape for buffer in made.buffers.values()] == [(1000,)] * 3
    assert made.call.bind(dict(zip(made.buffers, (1, 2, 3), strict=True))) == struct.pack("<QQQi", 1, 2, 3, 1000)
    assert ("faulty.launch.json" if with_file else "sizes of the cubin's parameters") in made.assumptions[0]
    assert "n =" not in made.assumptions[0]


def test_a_launch_file_may_be_given_as_the_spec(launch, build):
    assert list(launch(build(ADD).with_suffix(".launch.json"), with_file=False).buffers) == ["a", "b", "c"]


def test_the_grid_follows_a_new_block(launch):
    assert launch({"n": 1000, "block": 64}).call.grid == (16, 1, 1)


@pytest.mark.parametrize("with_file", [True, False])
def test_a_whole_spec_brings_its_own_names_and_assumes_nothing(launch, with_file):
    params = [{"name": name, "dtype": "float32", "shape": [8], "init": "iota"} for name in ("in", "other", "out")]
    params.append({"name": "count", "dtype": "int32", "value": 8})
    made = launch({"grid": [1, 1, 1], "block": [8, 1, 1], "params": params}, with_file=with_file)
    assert made.buffers["in"].initial.tolist() == list(range(8))
    assert made.assumptions == ()
    assert launch({"params": params, "count": 600}, with_file=with_file).call.grid == (3, 1, 1)


def test_inputs_are_seeded_and_differ_between_buffers(launch):
    one, again, other = (launch({"n": 99, "seed": seed}).buffers for seed in (1, 1, 2))
    assert np.array_equal(one["a"].initial, again["a"].initial)
    assert not np.array_equal(one["a"].initial, other["a"].initial)
    assert not np.array_equal(one["a"].initial, one["b"].initial)


def test_a_range_bounds_indices(launch):
    indices = launch({"n": 500, "params": [{"name": "a", "dtype": "int32", "range": [3, "n // 100"]}]}).buffers["a"]
    assert set(indices.initial.tolist()) == {3, 4}


@pytest.mark.parametrize("buffers", [{"both": {"shape": [32]}}, [{"name": "both", "shape": 32}]])
def test_parameters_may_share_a_buffer(launch, buffers):
    params = [{"name": "a", "buffer": "both"}, {"name": "c", "buffer": "both", "offset": 64}]
    made = launch({"n": 16, "buffers": buffers, "params": params})
    assert {name: buffer.writable for name, buffer in made.buffers.items()} == {"both": True, "b": False}
    assert struct.unpack_from("<QQQ", made.call.bind({"both": 1000, "b": 5})) == (1000, 5, 1064)


def test_a_file_is_found_beside_its_spec_and_gives_the_shape(launch, tmp_path):
    data = np.asfortranarray(np.arange(6, dtype=">f8").reshape(2, 3))
    np.save(tmp_path / "my data.npy", data)
    text = json.dumps({"params": [{"name": "a", "init": "my data.npy"}]}, indent="\t").replace("\n", "\r\n")
    (tmp_path / "spec.json").write_text(text, encoding="utf-8-sig")
    initial = launch(tmp_path / "spec.json").buffers["a"].initial
    assert initial.tobytes() == np.arange(6, dtype="<f4").tobytes() and initial.shape == (2, 3)


def test_a_file_that_its_type_cannot_hold_is_refused(launch, tmp_path):
    np.save(tmp_path / "x.npy", [0.5])
    made = launch({"params": [{"name": "a", "dtype": "int32", "init": str(tmp_path / "x.npy")}]})
    with pytest.raises(InputError, match="int32 cannot hold"):
        _ = made.buffers["a"].initial


@pytest.mark.parametrize("with_file", [True, False])
def test_a_struct_is_laid_out_as_c_does(launch, with_file):
    fields = [
        {"name": "shift", "dtype": "int8", "value": -2},
        {"name": "slope", "dtype": "double", "value": 0.3},
        {"name": "data", "dtype": "float", "shape": [4]},
        {"name": "taps", "dtype": "int16", "value": [1, 2, "0x1e"]},
    ]
    params = [{"name": "f", "fields": fields}, {"name": "out"}, {"name": "n", "value": 4}]
    call = launch({"kernel": "by_value", "params": params}, MANY, with_file=with_file).call
    assert call.bind({"f.data": 7, "out": 9}) == struct.pack("@bdPhhhPi", -2, 0.3, 7, 1, 2, 30, 9, 4)


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ('{"n": 1,}', "--args:1:9: not valid JSON"),
        ('{"n": 1, "n": 2}', "appears twice"),
        ("[1]", "is a JSON object"),
        ("missing.json", "cannot read missing.json"),
        ({"gird": [1]}, "'gird' is neither a key"),
        ({"a": 3}, "nor a scalar parameter"),
        ({"version": 2}, "version"),
        ({"n": 2**31}, "not a value of int32"),
        ({"n": 1.5}, "not a value of int32"),
        ({"n": "many"}, "not a number"),
        ({"n": 0}, "grid: "),
        ({"block": [64, 32]}, "2048 threads"),
        ({"grid": "open('x')"}, "cannot read"),
        ({"grid": "n // 0"}, "divides by zero"),
        ({"grid": 3, "cluster": 2}, "whole number of clusters"),
        ({"params": [{"name": "z", "value": 1}]}, "no parameter named z"),
        ({"params": [{"name": "../a"}]}, "params"),
        ({"params": [{"name": "n", "dtype": "int64"}]}, "takes 8 bytes"),
        ({"params": [{"name": "a", "dtype": "banana"}]}, "unknown dtype"),
        ({"params": [{"name": "a", "init": "ones"}]}, "random, zeros, iota"),
        ({"params": [{"name": "a", "shape": [10**12]}]}, "limit of 32 GiB"),
        ({"params": [{"name": "a", "offset": 1}]}, "offset is in bytes"),
        ({"params": [{"name": "a", "buffer": "z"}]}, "no buffer z"),
        ({"buffers": {"z": {"shape": 1}}}, "no parameter points into"),
        ({"globals": {"z": {"dtype": "int32"}}}, "cubin's variables"),
    ],
)
def test_a_bad_spec_names_its_cause(launch, args, message):
    with pytest.raises(InputError, match=message):
        launch(args)


def test_the_kernels_own_bounds_shape_and_limit_the_launch(launch):
    call = launch({"kernel": "ranks", "n": 1100}, MANY).call
    assert (call.grid, call.block, call.cluster) == ((20, 1, 1), (64, 1, 1), (4, 1, 1))
    with pytest.raises(InputError, match="allows 64"):
        launch({"kernel": "ranks", "block": 128}, MANY)


@pytest.mark.parametrize("name", ["k.cubin", "k_new.cubin", "k.original.cubin", "k_new_new.cubin"])
def test_one_launch_file_serves_the_edited_and_the_original_cubin(tmp_path, name):
    (tmp_path / "k.launch.json").touch()
    assert find_launch_file(tmp_path / name) == tmp_path / "k.launch.json"
    assert find_launch_file(tmp_path / f"other{name}") is None


@settings(derandomize=True, max_examples=50)
@given(st.integers(0, 2**40), st.integers(1, 1024))
def test_cdiv_is_the_fewest_blocks_that_cover(count, block):
    blocks = evaluate("cdiv(n, block.x)", {"n": count, "block.x": block})
    assert (blocks - 1) * block < count <= blocks * block


WORDS = st.sampled_from(["a", "c", "n", "add", "float16", "int8", "bool", "zeros", "iota", "nan", "n*2", "", "min()"])
LEAVES = WORDS | st.integers(-2, 40) | st.sampled_from([None, True, 0.5, 1e308, 10**400, float("nan")])
VALUES = LEAVES | st.lists(LEAVES, max_size=3)
KEYS = st.sampled_from(["dtype", "shape", "init", "range", "value", "buffer", "offset", "at", "fields"])
PARAMS = st.builds(
    lambda name, rest: {"name": name} | rest, st.sampled_from("acn"), st.dictionaries(KEYS, VALUES, max_size=2)
)


@settings(derandomize=True, max_examples=400, deadline=None)
@given(
    st.dictionaries(st.sampled_from([*Spec.__struct_fields__, "n"]), VALUES, max_size=1), st.lists(PARAMS, max_size=1)
)
def test_any_spec_gives_a_launch_or_a_clear_error(launch, keys, params):
    try:
        made = launch({"n": 8, "params": params} | keys)
        assert all(buffer.initial.nbytes == buffer.nbytes for buffer in made.buffers.values())
    except InputError as error:
        assert str(error)
