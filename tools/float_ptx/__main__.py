"""Records a digest of each case's results on an sm_90 GPU, or holds the emulator to them."""

import argparse
import json
from contextlib import closing
from pathlib import Path

from tools.float_ptx.cases import CASES
from tools.float_ptx.running import RECORDED, digest, launches, mismatches
from warpsmith.gpu.device import open_gpu


def record(output: Path) -> None:
    with closing(open_gpu()) as gpu:
        digests = {
            case.text: digest(gpu.execute(cubin, launch).changed["out"]) for case, cubin, launch in launches(CASES, 90)
        }
        output.write_text(json.dumps({"gpu": gpu.name, "digests": digests}, indent=0) + "\n")


def check(architecture: int) -> bool:
    cases = [case for case in CASES if case.since <= architecture]
    found = mismatches(cases, architecture)
    print(f"sm_{architecture}: {len(cases) - len(found)} of {len(cases)} match", *found, sep="\n  ")
    return not found


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.float_ptx", description=__doc__)
    parser.add_argument("architectures", nargs="*", type=int, default=[75, 80, 86, 89, 90, 100, 120])
    parser.add_argument("--record", nargs="?", type=Path, const=RECORDED, metavar="FILE")
    options = parser.parse_args()
    if options.record:
        record(options.record)
        return 0
    return sum(not check(architecture) for architecture in options.architectures)


if __name__ == "__main__":
    raise SystemExit(main())
