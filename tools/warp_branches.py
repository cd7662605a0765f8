"""Records which lanes take the branches that a warp decides as a whole: BRA.DIV, BRA.CONV and BRA.U.

python -m tools.warp_branches [FILE]     on an sm_90 GPU
"""

import json
import sys
import tempfile
from contextlib import closing
from itertools import product
from pathlib import Path

from tools.whole_kernels import FOLDER, SECONDS_A_KERNEL, launch_of
from warpsmith.api.assemble import assemble
from warpsmith.api.compile import compile
from warpsmith.binary import Cubin, read_cubin
from warpsmith.emulator.lanes import LANES, Array, pack
from warpsmith.gpu.device import open_gpu
from warpsmith.launch.model import Launch

RECORDED = FOLDER / "warp_branches.json"
BASE = FOLDER / "faulty/faulty.cu"
KERNEL = "timing"
"""The kernel of that file whose code is replaced."""
_ALL, _HALF, _QUARTER = 0xFFFFFFFF, 0xFFFF, 0xFF
_BRANCHES = ("@P1 BRA.DIV UR6,", "@P1 BRA.CONV UR6,", "@P1 BRA.DIV ~URZ,", "@P1 BRA.U", "@P1 BRA.U.ANY", "BRA.U P1,")
CASES = list(product(_BRANCHES, (_ALL, _HALF), (_ALL, _HALF, _QUARTER, 0), (_ALL, _HALF, _QUARTER)))
"""The branch, the lanes that reach it, those whose P1 holds, and UR6."""

_CONTROL = "[B0-----:R-:W{}:Y:S15]"


def written(lines: list[str], base: Path, folder: Path) -> Cubin:
    """A kernel with the usual parameters and this code. Before it, R0 is the thread and R2 points to out[thread]."""
    start = ["S2R R0, SR_TID.X", "LDC.64 R2, c[0x0][0x218]", "ULDC.64 UR4, c[0x0][0x208]", "IMAD.WIDE R2, R0, 0x4, R2"]
    code = [
        line if line.endswith(":") else f"{_CONTROL.format(0 if line.startswith(('S2R', 'LD')) else '-')} {line} ;"
        for line in start + lines
    ]
    (folder / "edited.cuasm").write_text("\n".join([".warpsmith 1", ".target sm_90", f".text.{KERNEL}:", *code, ""]))
    return read_cubin(assemble(folder / "edited.cuasm", base=base, force=True, output_dir=folder).cubin)


def program() -> list[str]:
    """Lane l of case c stores 1 to out[32 * c + l] if it takes the branch."""
    lines = ["S2R R4, SR_EQMASK", "MOV R5, 0x1"]
    for case, (branch, active, holds, mask) in enumerate(CASES):
        lines += [
            f"LOP3.LUT P0, RZ, R4, {active:#x}, RZ, 0xc0, !PT",
            f"LOP3.LUT P1, RZ, R4, {holds:#x}, RZ, 0xc0, !PT",
            f"UMOV UR6, {mask:#x}",
            f"BSSY B0, `(.L_end_{case})",
            f"@!P0 BRA `(.L_meet_{case})",
            f"{branch} `(.L_taken_{case})",
            f"BRA `(.L_meet_{case})",
            f".L_taken_{case}:",
            f"STG.E desc[UR4][R2.64+{case * 128:#x}], R5",
            f".L_meet_{case}:",
            "BSYNC B0",
            f".L_end_{case}:",
        ]
    return [*lines, "EXIT"]


def launch_for(cubin: Cubin, folder: Path) -> Launch:
    return launch_of(cubin, KERNEL, folder, outputs=LANES * len(CASES), grid=1, block=LANES)


def takers(out: Array) -> dict[str, str]:
    masks = pack(out.reshape(-1, LANES) != 0).tolist()
    return {
        "{} active={:x} P1={:x} UR6={:x}".format(*case): f"{mask:x}" for case, mask in zip(CASES, masks, strict=True)
    }


def main(output: Path) -> None:
    with tempfile.TemporaryDirectory() as name, closing(open_gpu(timeout=SECONDS_A_KERNEL)) as gpu:
        cubin = written(program(), compile(BASE, arch="sm_90", output_dir=name).cubin, Path(name))
        out = gpu.execute(cubin, launch_for(cubin, Path(name))).changed["out"]
        output.write_text(json.dumps({"gpu": gpu.name, "takers": takers(out)}, indent=0) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else RECORDED)
