"""What the GPU answered: a zip file with, for each mnemonic, a list of probes and their results end to end."""

import json
import zipfile
from collections.abc import Iterable
from math import prod
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tools.probes.probe import Probe, Words

RECORDING = Path(__file__).parents[2] / "tests" / "emulator" / "probes.zip"
_VERSION = 1


class Answer(NamedTuple):
    probe: Probe
    results: Words | None
    """In `Probe.shape`. None if the GPU rejected the instruction."""


class Recording:
    def __init__(self, path: Path = RECORDING) -> None:
        self._archive = zipfile.ZipFile(path)
        index = json.loads(self._archive.read("index.json"))
        assert index["version"] == _VERSION
        self.gpu: str = index["gpu"]
        self.mnemonics: list[str] = index["mnemonics"]

    def answers(self, mnemonic: str) -> list[Answer]:
        words = np.frombuffer(self._archive.read(f"{mnemonic}.bin"), "<u4")
        answers = []
        for text, warps, shape in json.loads(self._archive.read(f"{mnemonic}.json")):
            size = prod(shape) if shape else 0
            answers.append(Answer(Probe(text, warps), words[:size].reshape(shape) if shape else None))
            words = words[size:]
        return answers


def write_recording(path: Path, gpu: str, answers: Iterable[Answer]) -> None:
    groups: dict[str, list[Answer]] = {}
    for answer in sorted(answers, key=lambda answer: answer.probe.text):
        groups.setdefault(answer.probe.instruction.opcode, []).append(answer)
    members = {"index.json": json.dumps({"version": _VERSION, "gpu": gpu, "mnemonics": sorted(groups)}).encode()}
    for mnemonic, own in groups.items():
        rows = [(probe.text, probe.warps, None if results is None else results.shape) for probe, results in own]
        members[f"{mnemonic}.json"] = json.dumps(rows).encode()
        members[f"{mnemonic}.bin"] = b"".join(results.tobytes() for _, results in own if results is not None)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_LZMA)
