"""An architecture's forms on disk: a zip file with one JSON member for each mnemonic, read when it is first needed."""

import io
import json
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import astuple
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from warpsmith.isa.fields import Field
from warpsmith.isa.forms import Form, Group, Role
from warpsmith.isa.words import OPCODE_MASK
from warpsmith.targets import Architecture

T = TypeVar("T")

FOLDER = Path(__file__).with_name("tables")
_INDEX = "index"
_PLAIN_ATTRIBUTES = (
    "layout", "mask", "bits", "marks", "guard", "silent", "usual", "seen",
    "paces", "flags_with_yield", "signals_read", "signals_write",
)  # fmt: skip


def table_path(architecture: Architecture) -> Path:
    return FOLDER / f"{architecture.name}.zip"


class Table:
    def __init__(self, content: bytes) -> None:
        self._archive = zipfile.ZipFile(io.BytesIO(content))
        index = json.loads(self._archive.read(_INDEX))
        self.origin: dict[str, str] = index["origin"]
        """The versions of nvdisasm and of the code that the forms were learned from."""
        self.mnemonics: dict[str, list[int]] = index["mnemonics"]
        """The opcodes of each mnemonic."""
        self.forms = cache(self._load)

    def _load(self, mnemonic: str) -> list[Form]:
        """In the order of preference for encoding."""
        if mnemonic not in self.mnemonics:
            return []
        member = json.loads(self._archive.read(mnemonic))
        fields = [Field(kind, tuple(map(tuple, runs)), *rest) for kind, runs, *rest in member["fields"]]
        groups = [Group(mask, _by_bits(mask, values, entries)) for mask, values, entries in member["groups"]]
        roles = [Role(mask, _by_bits(mask, values, map(tuple, masks))) for mask, values, masks in member["roles"]]
        orders = [tuple(order) for order in member["orders"]]
        return [
            Form(
                mnemonic,
                **{name: row[name] for name in _PLAIN_ATTRIBUTES},
                fields=tuple(fields[index] for index in row["fields"]),
                groups=tuple(groups[index] for index in row["groups"]),
                order=orders[row["order"]],
                exceptions=dict(row["exceptions"]),
                descriptor=None if row["descriptor"] is None else fields[row["descriptor"]],
                forbidden=tuple(map(tuple, row["forbidden"])),
                roles=tuple(roles[index] for index in row["roles"]),
            )
            for row in member["forms"]
        ]


def _row(mask: int, table: Mapping[int, object]) -> object:
    """The keys are shifted down, which keeps them short."""
    return mask, [bits // (mask & -mask or 1) for bits in table], list(table.values())


def _by_bits(mask: int, keys: Iterable[int], entries: Iterable[T]) -> dict[int, T]:
    return {key * (mask & -mask): entry for key, entry in zip(keys, entries, strict=True)}


def pack(forms: Iterable[Form], origin: dict[str, str]) -> bytes:
    """The file that `Table` reads. The same forms give the same bytes."""
    by_mnemonic: dict[str, list[Form]] = {}
    for form in forms:
        by_mnemonic.setdefault(form.mnemonic, []).append(form)
    opcodes = {name: sorted({form.bits & OPCODE_MASK for form in own}) for name, own in sorted(by_mnemonic.items())}
    members = {_INDEX: {"origin": origin, "mnemonics": opcodes}} | {
        name: _member(by_mnemonic[name]) for name in opcodes
    }
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, member in members.items():
            archive.writestr(zipfile.ZipInfo(name), json.dumps(member, separators=(",", ":")), zipfile.ZIP_DEFLATED, 9)
    return content.getvalue()


def _member(forms: Sequence[Form]) -> dict[str, Any]:
    """The forms of one mnemonic have most of their parts in common, so each part is stored once."""
    pools: dict[str, dict[str, int]] = {"fields": {}, "groups": {}, "orders": {}, "roles": {}}

    def pooled(pool: str, part: object) -> int:
        return pools[pool].setdefault(json.dumps(part), len(pools[pool]))

    rows = [
        {name: getattr(form, name) for name in _PLAIN_ATTRIBUTES}
        | {
            "fields": [pooled("fields", astuple(each)) for each in form.fields],
            "groups": [pooled("groups", _row(group.mask, group.entries)) for group in form.groups],
            "order": pooled("orders", form.order),
            "exceptions": sorted(form.exceptions.items()),
            "descriptor": form.descriptor and pooled("fields", astuple(form.descriptor)),
            "forbidden": form.forbidden,
            "roles": [pooled("roles", _row(*role)) for role in form.roles],
        }
        for form in forms
    ]
    return {name: [json.loads(part) for part in pool] for name, pool in pools.items()} | {"forms": rows}
