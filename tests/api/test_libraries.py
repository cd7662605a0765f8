"""Fatbins and host binaries. cuobjdump is the oracle for what they hold."""

import json
import subprocess

import pytest

from warpsmith import InputError, contents, disasm
from warpsmith.toolchain.tools import run_tool

SOURCE = """
static __global__ void local(float* a) { a[0] = %d; }
template <class T> __global__ void %s(T* a) { a[threadIdx.x] *= 2; }
void* kernels%d[] = {(void*)local, (void*)%s<float>};
"""
TARGETS = ["arch=compute_90,code=[sm_90,compute_90]", "arch=compute_90a,code=sm_90a", "arch=compute_80,code=compute_80"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("libraries")
    for number, (name, mode) in enumerate([("scale", "size"), ("twice", "speed")]):
        (folder / f"{name}.cu").write_text(SOURCE % (number, name, number, name))
        flags = [f"-gencode={target}" for target in TARGETS[: 3 - 2 * number]]
        packing = ["-Xfatbin=-compress-all", f"--compress-mode={mode}"]
        run_tool("nvcc", "-c", "-Xcompiler=-fPIC", *flags, *packing, f"{name}.cu", cwd=folder)
    run_tool("nvcc", "-fatbin", "-arch=sm_90", "--compress-mode=none", "scale.cu", cwd=folder)
    subprocess.run(["ar", "rc", "libboth.a", "scale.o", "twice.o"], cwd=folder, check=True)
    subprocess.run(["g++", "-shared", "-o", "libboth.so", "scale.o", "twice.o"], cwd=folder, check=True)
    return folder


@pytest.mark.parametrize("name", ["scale.fatbin", "twice.o", "libboth.a", "libboth.so"])
def test_each_cubin_is_the_one_that_cuobjdump_extracts(folder, tmp_path, name):
    run_tool("cuobjdump", "-xelf", "all", folder / name, cwd=tmp_path)
    expected = sorted(path.read_bytes() for path in tmp_path.glob("*.cubin"))
    numbers = [image.number for image in contents(folder / name).images if image.kind == "cubin"]
    found = [disasm(folder / name, cubin=number, output_dir=tmp_path / "out").original for number in numbers]
    assert expected
    assert sorted(path.read_bytes() for path in found) == expected


@pytest.mark.parametrize(
    ("options", "stem"),
    [
        ({"kernel": "twice"}, "libboth.3.sm_90"),
        ({"kernel": "scale<float>", "arch": "sm_90"}, "libboth.1.sm_90"),
        ({"arch": "sm_90a"}, "libboth.2.sm_90a"),
        ({"kernel": "local", "cubin": 3}, "libboth.3.sm_90"),
    ],
)
def test_a_cubin_is_selected(folder, tmp_path, options, stem):
    assert disasm(folder / "libboth.so", output_dir=tmp_path, **options).cuasm.stem == stem


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kernel": "scale"}, "several architectures; choose one with --arch"),
        ({"kernel": "local", "arch": "sm_90"}, "2 cubins for sm_90: 1, 3. Choose one with --cubin"),
        ({"arch": "sm_80"}, "only PTX for sm_80"),
        ({"arch": "sm_75"}, "sm_80, sm_90, sm_90a, not for sm_75"),
        ({"cubin": 4}, "no cubin 4: it has 3"),
    ],
)
def test_an_unclear_selection_writes_nothing(folder, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        disasm(folder / "libboth.so", output_dir=tmp_path, **options)
    assert not list(tmp_path.iterdir())


def test_names_are_demangled(folder, tmp_path, command):
    assert "\n  void twice<float>(float*)\n" in command("disasm", folder / "libboth.so").stdout
    assert not list(tmp_path.iterdir())
    report = json.loads(command("disasm", folder / "libboth.so", "--list", "-k", "twice", "-f", "json").stdout)
    [image] = report["images"]
    assert image["functions"] == [{"name": "_Z5twiceIfEvPT_", "demangled": "void twice<float>(float*)"}]
    done = disasm(folder / "twice.o", output_dir=tmp_path)
    for listing in (done.sass, done.cuasm):
        assert "// void twice<float>(float*)\n.text._Z5twiceIfEvPT_:" in listing.read_text()


def test_a_file_without_whole_gpu_code_is_refused(folder, tmp_path):
    whole = (folder / "scale.fatbin").read_bytes()
    for data, message in [(whole[:-9], "truncated"), (b"!<arch>\n", "no GPU code"), (b"", "empty"), (b"x", "a fatbin")]:
        (tmp_path / "input").write_bytes(data)
        with pytest.raises(InputError, match=message):
            contents(tmp_path / "input")
