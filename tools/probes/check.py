"""Shows where the emulator differs from the recorded GPU: python -m tools.probes.check [MNEMONIC...]"""

import argparse
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from tools.probes.probe import Probe, Words
from tools.probes.recording import RECORDING, Recording
from tools.probes.replay import differences, emulate
from warpsmith.emulator.operation import Operation
from warpsmith.emulator.records import UnsupportedError

MATCHES, DIFFERS, REFUSED, ILLEGAL, UNLISTED = (
    "match",
    "differ",
    "refused",
    "illegal",
    "illegal, but not in targets.rejected",
)


def _cases(probe: Probe, recorded: Words, emulated: Words, wrong: list[list[int]]) -> Iterator[str]:
    read, inputs = probe.instruction.reads, probe.inputs()
    for warp, lane in wrong:
        given = [f"{each}={inputs[each][warp, lane % inputs[each].shape[1]]:x}" for each in read]
        gpu, emulator = (
            " ".join(f"{each}={value:x}" for each, value in zip(probe.writes, results[:, warp, lane], strict=True))
            for results in (recorded, emulated)
        )
        yield f"    warp {warp} lane {lane}: {' '.join(given)}  GPU: {gpu}  emulator: {emulator}"


def judge(probe: Probe, recorded: Words | None, cases: int = 3) -> tuple[str, str]:
    """The verdict, and what a reader needs to follow it up."""
    refusal = Operation(probe.instruction).refusal
    if recorded is None:
        return UNLISTED if probe.rejected_kind is None else ILLEGAL, probe.text
    if refusal:
        return REFUSED, refusal
    try:
        emulated = emulate(probe)
    except UnsupportedError as error:
        return REFUSED, str(error)
    wrong = np.argwhere(differences(probe, recorded, emulated).any(axis=0)).tolist()
    if not wrong:
        return MATCHES, probe.text
    shown = wrong[:: max(len(wrong) // max(cases, 1), 1)][:cases]
    title = f"{probe.text}: {len(wrong)} of {recorded[0].size} cases"
    return DIFFERS, "\n".join([title, *_cases(probe, recorded, emulated, shown)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mnemonics", nargs="*", help="by default, all")
    parser.add_argument("--match", default="", help="a regular expression that a probe's text must contain")
    parser.add_argument("--probes", type=int, default=5, help="how many to show for each mnemonic and verdict")
    parser.add_argument("--cases", type=int, default=3, help="how many inputs to show for each probe")
    parser.add_argument("--recording", type=Path, default=RECORDING)
    options = parser.parse_args()
    recording, total = Recording(options.recording), Counter[str]()
    for mnemonic in options.mnemonics or recording.mnemonics:
        if mnemonic not in recording.mnemonics:
            print(f"{mnemonic}: no probes")
            continue
        answers = [answer for answer in recording.answers(mnemonic) if re.search(options.match, answer.probe.text)]
        verdicts = [judge(*answer, options.cases) for answer in answers]
        counts = Counter(verdict for verdict, _ in verdicts)
        total += counts
        print(f"{mnemonic}: {', '.join(f'{number} {verdict}' for verdict, number in counts.items())}")
        for kind in (DIFFERS, UNLISTED, REFUSED):
            details = sorted({detail for verdict, detail in verdicts if verdict == kind}, key=_plainness)
            for detail in details[: options.probes]:
                print(f"  {kind}: {detail}")
    print(f"In all, on {recording.gpu}: {dict(total)}")
    raise SystemExit(total[DIFFERS] + total[UNLISTED] > 0)


def _plainness(detail: str) -> tuple[int, str]:
    return len(detail.partition(":")[0]), detail


if __name__ == "__main__":
    main()
