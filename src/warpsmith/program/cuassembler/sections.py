"""Picks the code out of a CuAssembler listing."""

import re
from dataclasses import dataclass, field

from warpsmith.binary.cubin import CODE_PREFIX
from warpsmith.isa import WORD_BYTES
from warpsmith.program.parser import MAX_LINE_CHARACTERS

_COMMENT = re.compile(r"//[^\n]*|/\*(?![0-9a-fA-F]{4,8}\*/)(?s:.*?)(?:\*/|(?P<open>\Z))")
_OFFSET = re.compile(r"/\*([0-9a-fA-F]{4,8})\*/")
_LABEL = re.compile(r"\s*+([\w.$#]++)\s*+:")
# Early versions begin the control code with the reuse flags, which the operands repeat.
_INSTRUCTION = re.compile(r"\s*+\[(?:[-R]{4}:)?([^]]*+\])([^;]*+);?\s*+")
_ANNOTATION = re.compile(r'\(\*\s*+"([^"]*+)"\s*+\*\)')
_SECTION = re.compile(r'\.section\s+"?([^\s,"]+)', re.IGNORECASE)
_ATTRIBUTE = re.compile(r"\.CUASM_OFFSET_LABEL\..*\.EIATTR_(\w+)\.[^.]*")
_DESCRIPTIONS = (".__", ".section", ".global", ".weak", ".type", ".size", ".other")
"""Directives whose facts come from the base."""


@dataclass(slots=True, eq=False)
class Line:
    """One instruction of the listing."""

    number: int
    label: str
    control: str
    text: str
    claimed: int | None
    """The position in its offset comment. CuAssembler ignores these, so it may be stale or copied."""
    targets: list[str]
    """The labels in nvdisasm's BRANCH_TARGETS annotation."""
    attributes: list[str]
    """The attributes that CuAssembler's offset labels put it in."""


@dataclass(slots=True)
class CodeSection:
    name: str
    lines: list[Line] = field(default_factory=list)
    size: str = ""
    """Of the code that was disassembled, as `.__section_size` spells it."""


def read_sections(text: str) -> tuple[list[CodeSection], list[str]]:
    """The code sections, and a row for each line: a label, a function's start, a mistake for the parser, or empty."""
    sections: list[CodeSection] = []
    rows: list[str] = []
    current: CodeSection | None = None
    attributes: list[str] = []
    for number, line in enumerate(_COMMENT.sub(_blanked, text).split("\n"), start=1):
        stripped, row = line.strip(), ""
        if start := _SECTION.match(stripped):
            current, attributes = None, []
            if start[1].startswith(CODE_PREFIX):
                sections.append(current := CodeSection(start[1].removeprefix(CODE_PREFIX)))
                row = f"{start[1]}:"
        elif stripped.startswith(".__segment"):
            current = None
        elif len(line) > MAX_LINE_CHARACTERS or stripped.endswith("/*"):
            row = line
        elif current:
            row = _code_line(current, number, line, attributes)
        elif stripped.startswith("["):
            row = ".outside_the_code_sections"
        rows.append(row)
    return sections, rows


def _blanked(comment: re.Match[str]) -> str:
    return ("/*" if comment["open"] is not None else " ") + "\n" * comment[0].count("\n")


def _code_line(section: CodeSection, number: int, line: str, attributes: list[str]) -> str:
    label = ""
    if found := _LABEL.match(line):
        line = line[found.end() :]
        if attribute := _ATTRIBUTE.fullmatch(found[1]):
            attributes.append(attribute[1])
        elif section.lines or found[1].removeprefix(CODE_PREFIX) != section.name:
            label = f"{found[1]}: "
    offset = _OFFSET.search(line)
    line = _OFFSET.sub("", line)
    if instruction := _INSTRUCTION.fullmatch(line):
        notes = (note.replace(",", " ").split() for note in _ANNOTATION.findall(instruction[2]))
        targets: list[str] = next((words[1:] for words in notes if words[:1] == ["BRANCH_TARGETS"]), [])
        text = _ANNOTATION.sub("", instruction[2]).strip()
        claimed = int(offset[1], 16) // WORD_BYTES if offset else None
        section.lines.append(Line(number, label, f"[{instruction[1]}", text, claimed, targets, attributes[:]))
        attributes.clear()
        return label
    directive, *values = line.lower().split() or [""]
    if directive == ".__section_size" and values:
        section.size = values[0]
    described = directive.startswith(_DESCRIPTIONS) or (directive == ".align" and not section.lines)
    return label if described else label + line
