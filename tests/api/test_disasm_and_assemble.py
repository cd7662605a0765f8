"""The files that `disasm` and `assemble` write, and the ones that they must leave alone."""

import subprocess
import sys

import pytest

from tests.program.support import bodies, built
from warpsmith import InputError, assemble, disasm
from warpsmith.binary import read_cubin


@pytest.fixture
def cubin(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (path := tmp_path / "my kernel.v2.cubin").write_bytes(built().to_bytes())
    return path


def edit(path):
    path.write_text(path.read_text().replace("FADD ", "FMUL "))


def test_the_listing_is_complete_by_itself(cubin, tmp_path):
    done = disasm(cubin, output_dir="new/folder")
    names = [path.name for path in (done.sass, done.cuasm, done.original)]
    assert names == ["my kernel.v2.sass", "my kernel.v2.cuasm", "my kernel.v2.original.cubin"]
    assert (done.original.read_bytes(), done.notes) == (cubin.read_bytes(), ())
    result = assemble(done.cuasm.rename(tmp_path / "alone.cuasm"))
    assert (str(result.cubin), result.changed) == ("build/alone_new.cubin", False)
    assert result.cubin.read_bytes() == cubin.read_bytes()


def test_one_kernel_is_listed_and_the_others_are_kept(cubin):
    listing = disasm(cubin, kernel="groups").cuasm
    assert list(bodies(listing.read_text())) == ["_Z6groupsPKfPfi"]
    assert assemble(listing).cubin.read_bytes() == cubin.read_bytes()


def test_another_architecture_is_refused(cubin):
    with pytest.raises(InputError, match="sm_90, not for sm_80"):
        disasm(cubin, arch="sm_80")


@pytest.mark.parametrize("kind", ["cuasm", "sass"])
def test_an_edited_listing_is_replaced_only_on_request(cubin, kind):
    disasm(cubin)
    listing = getattr(disasm(cubin), kind)
    before = listing.read_text()
    edit(listing)
    with pytest.raises(InputError, match="has been edited"):
        disasm(cubin)
    assert listing.read_text() != before
    disasm(cubin, overwrite=True)
    assert listing.read_text() == before


def test_an_original_is_replaced_by_a_new_build_but_not_by_an_edit(cubin):
    done = disasm(cubin)
    edit(done.cuasm)
    assemble(done.cuasm).cubin.replace(cubin)
    done.cuasm.unlink()
    with pytest.raises(InputError, match="is an edited cubin"):
        disasm(cubin)
    assert done.original.read_bytes() == built().to_bytes()
    cubin.write_bytes(built("sm_90", "-rdc=true").to_bytes())
    assert disasm(cubin).original.read_bytes() == cubin.read_bytes()


def test_a_sass_path_stands_for_the_listing_beside_it(cubin):
    done = disasm(cubin)
    edit(done.sass)
    result = assemble(done.sass)
    assert not result.changed
    assert "only for reading" in result.notes[0]
    edit(done.cuasm)
    assert assemble(done.sass).changed
    done.cuasm.unlink()
    with pytest.raises(InputError, match="there is no"):
        assemble(done.sass)


def test_a_listing_that_lost_its_end_takes_a_base(cubin):
    done = disasm(cubin)
    done.cuasm.write_text(done.cuasm.read_text().partition("\n.original")[0])
    assert not assemble(done.cuasm).changed
    done.original.unlink()
    with pytest.raises(InputError, match="--base"):
        assemble(done.cuasm)
    output = assemble(done.cuasm, base=cubin).cubin
    assert output.read_bytes() == cubin.read_bytes()
    with pytest.raises(InputError, match="would replace its base"):
        assemble(done.cuasm, base=output)


@pytest.mark.parametrize("arch", ["sm_120"])
def test_an_edit_of_code_with_a_second_form_gets_one_note(cubin, arch):
    cubin.write_bytes(built(arch).to_bytes())
    listing = disasm(cubin).cuasm
    assert assemble(listing).notes == ()
    edit(listing)
    assert sum(".nv.capmerc" in note for note in assemble(listing).notes) == 1


def test_the_commands(cubin, tmp_path):
    def warpsmith(*arguments):
        return subprocess.run([sys.executable, "-m", "warpsmith", *arguments], capture_output=True, text=True)

    listing = tmp_path / warpsmith("disasm", cubin, "--kernel", "add", "-o", "out").stdout.splitlines()[1]
    text = listing.read_text()
    listing.write_text(text.replace("FADD R", "FADD R4"))
    done = warpsmith("assemble", listing, "--force", "-o", "out")
    output = tmp_path / done.stdout.strip()
    assert f"add now has {read_cubin(output).kernels['add'].registers} registers" in done.stderr
    good = output.read_bytes()
    listing.write_text(text.replace("FADD R", "FADD Q"))
    failed = warpsmith("assemble", listing, "-o", "out")
    assert (failed.returncode, failed.stdout, output.read_bytes()) == (1, "", good)
    assert failed.stderr.startswith(f"error: {listing}:")


def test_an_instruction_that_the_gpu_rejects_needs_force(build, tmp_path):
    listing = disasm(build("examples/vector_add.cu"), output_dir=tmp_path).cuasm
    line = "[B------:R-:W-:-:S05] IADD3 R0, -R1, -R2, RZ ;"
    listing.write_text(listing.read_text().replace(".text.vector_add:\n", f".text.vector_add:\n{line}\n"))
    with pytest.raises(InputError, match=r"cuasm:\d+:1: sm_90 GPUs fault on this"):
        assemble(listing, output_dir=tmp_path)
    assert assemble(listing, output_dir=tmp_path, force=True).changed
