"""Each kernel's parameter names, types and constness, from the DWARF of a debug build."""

import io
from collections.abc import Iterator, Sequence
from math import prod
from typing import Any

from elftools.elf.elffile import ELFFile
from msgspec.structs import replace

from warpsmith.binary import Cubin
from warpsmith.launch.defaults import opaque
from warpsmith.launch.dtypes import parse_dtype
from warpsmith.launch.spec import Param
from warpsmith.targets.launching import POINTER_BYTES

Die = Any
"""A debugging information entry of pyelftools."""

_WRAPPERS = {"DW_TAG_typedef", "DW_TAG_const_type", "DW_TAG_volatile_type", "DW_TAG_restrict_type"}
_POINTERS = {"DW_TAG_pointer_type", "DW_TAG_reference_type"}
_RECORDS = {"DW_TAG_structure_type", "DW_TAG_class_type"}
_ENCODINGS = {2: "bool", 4: "float", 5: "int", 6: "int", 7: "uint", 8: "uint", 16: "uint"}
"""DW_ATE_boolean, _float, _signed, _signed_char, _unsigned, _unsigned_char and _UTF."""
_NUMBER_CLASSES = {
    "__half": "float16",
    "__nv_bfloat16": "bfloat16",
    "__nv_fp8_e4m3": "float8_e4m3fn",
    "__nv_fp8_e5m2": "float8_e5m2",
}
DW_OP_PLUS_UCONST = 0x23


def read_signatures(cubin: Cubin) -> dict[str, list[tuple[Param, int]]]:
    """Each described parameter, with its size. A pointer's `shape` is that of one element; a scalar has no value."""
    if ".debug_info" not in cubin.elf.by_name:
        return {}
    dwarf = ELFFile(io.BytesIO(cubin.to_bytes())).get_dwarf_info(relocate_dwarf_sections=False)  # type: ignore[no-untyped-call,unused-ignore]
    signatures = {}
    for unit in dwarf.iter_CUs():
        for die in unit.iter_DIEs():
            if die.tag == "DW_TAG_subprogram":
                name = _text(die, "DW_AT_MIPS_linkage_name") or _text(die, "DW_AT_linkage_name")
                if name in cubin.kernels:
                    formals = [_origin(child) for child in _children(die, "DW_TAG_formal_parameter")]
                    signatures[name] = [(_param(_text(f, "DW_AT_name"), _type(f)), _size(_type(f))) for f in formals]
    return signatures


def align(described: Sequence[tuple[Param, int]], sizes: Sequence[int], fallback: list[Param]) -> list[Param]:
    """DWARF leaves out some parameters, such as `__grid_constant__` ones, so the rest are matched by their sizes.

    One that could stand in more than one place is not used.
    """

    def places(wanted: Sequence[int], slots: Sequence[int]) -> list[int]:
        remaining = iter(enumerate(slots))
        return [next((index for index, size in remaining if size == each), -1) for each in wanted]

    wanted = [size for _, size in described]
    earliest = places(wanted, sizes)
    latest = [len(sizes) - 1 - index for index in reversed(places(wanted[::-1], sizes[::-1]))]
    params = list(fallback)
    if -1 not in earliest:
        for (param, _), first, last in zip(described, earliest, latest, strict=True):
            if first == last:
                # The members of a parameter pack share one name.
                unique = param.name and sum(other.name == param.name for other, _ in described) == 1
                params[first] = param if unique else replace(param, name=f"{param.name or 'param'}{first}")
    return params


def _origin(die: Die) -> Die:
    return die.get_DIE_from_attribute("DW_AT_abstract_origin") if "DW_AT_abstract_origin" in die.attributes else die


def _attribute(die: Die, name: str, default: Any = None) -> Any:
    return die.attributes[name].value if die and name in die.attributes else default


def _text(die: Die, name: str) -> str:
    return str(_attribute(die, name, b"").decode(errors="replace"))


def _children(die: Die, *tags: str) -> Iterator[Die]:
    return (child for child in die.iter_children() if child.tag in tags)


def _type(die: Die) -> Die:
    return die.get_DIE_from_attribute("DW_AT_type") if "DW_AT_type" in die.attributes else None


def _bare(die: Die) -> Die:
    while die and die.tag in _WRAPPERS:
        die = _type(die)
    return die


def _is_const(die: Die) -> bool:
    while die and (die.tag in _WRAPPERS or die.tag == "DW_TAG_array_type"):
        if die.tag == "DW_TAG_const_type":
            return True
        die = _type(die)
    return False


def _extents(array: Die) -> list[int]:
    return [
        _attribute(child, "DW_AT_count") or _attribute(child, "DW_AT_upper_bound", -1) + 1
        for child in _children(array, "DW_TAG_subrange_type")
    ]


def _size(die: Die) -> int:
    die = _bare(die)
    if die and die.tag == "DW_TAG_array_type":
        return prod(_extents(die)) * _size(_type(die))
    return POINTER_BYTES if die and die.tag in _POINTERS else int(_attribute(die, "DW_AT_byte_size", 0))


def _members(record: Die) -> list[tuple[Die, int]] | None:
    """Each with its position. None if some cannot be described, as bit fields cannot."""
    members = []
    for member in _children(record, "DW_TAG_member", "DW_TAG_inheritance"):
        location = _attribute(member, "DW_AT_data_member_location")
        if "DW_AT_bit_size" in member.attributes:
            return None
        if isinstance(location, list) and location[0] == DW_OP_PLUS_UCONST:
            location = sum((byte & 0x7F) << 7 * index for index, byte in enumerate(location[1:]))
        if isinstance(location, int):
            members.append((member, location))
    return sorted(members, key=lambda pair: pair[1])


def _numbers(die: Die) -> tuple[str, list[int]] | None:
    """The dtype and the shape of a type made of one kind of number, as `float`, `float4` and `half[8]` are."""
    die = _bare(die)
    if die is None:
        return None
    bits = 8 * _size(die)
    if _text(die, "DW_AT_name") in _NUMBER_CLASSES:
        return _NUMBER_CLASSES[_text(die, "DW_AT_name")], []
    if die.tag in ("DW_TAG_base_type", "DW_TAG_enumeration_type") and bits in (8, 16, 32, 64):
        kind = _ENCODINGS.get(_attribute(die, "DW_AT_encoding"), "int")
        return kind if kind == "bool" else f"{kind}{bits}", []
    if die.tag == "DW_TAG_array_type" and (element := _numbers(_type(die))):
        return element[0], _extents(die) + element[1]
    if die.tag in _RECORDS and (members := _members(die)):
        dtypes = {part and part[0] for part in (_numbers(_type(member)) for member, _ in members)}
        if len(dtypes) == 1 and (dtype := dtypes.pop()):
            return dtype, [_size(die) // parse_dtype(dtype).itemsize]
    return None


def _param(name: str, declared: Die) -> Param:
    die = _bare(declared)
    if die and die.tag in _POINTERS:
        const = _is_const(_type(die)) or None
        if numbers := _numbers(_type(die)):
            return Param(name=name, dtype=numbers[0], shape=[*numbers[1]], const=const)
        if size := _size(_type(die)):
            # Random bytes in a mixed struct would be wild pointers and NaNs.
            return Param(name=name, dtype="uint8", shape=[size], init="zeros", const=const)
        return Param(name=name, shape=[], const=const)
    numbers = _numbers(die)
    if numbers and not numbers[1]:
        return Param(name=name, dtype=numbers[0])
    if numbers and die.tag == "DW_TAG_array_type":
        return Param(name=name, dtype=numbers[0], value=[1] * prod(numbers[1]))
    parts: list[tuple[str, Die, int]] = []
    if die and die.tag == "DW_TAG_array_type" and len(extents := _extents(die)) == 1:
        parts = [(str(index), _type(die), index * _size(_type(die))) for index in range(extents[0])]
    elif die and die.tag in _RECORDS:
        # An empty base class has a size of one byte, but shares its position with the next member.
        members = [(m, at) for m, at in _members(die) or () if not _is_empty(_bare(_type(m)))]
        parts = [(_text(m, "DW_AT_name") or f"field{at}", _type(m), at) for m, at in members]
    fields = []
    end = 0
    for field_name, field_type, position in parts:
        if position < end:
            return opaque(name, _size(die))
        fields.append(_param(field_name, field_type))
        fields[-1].at, end = position, position + _size(field_type)
    return Param(name=name, fields=fields) if fields else opaque(name, _size(die))


def _is_empty(die: Die) -> bool:
    members = _members(die) if die and die.tag in _RECORDS else None
    return members is not None and all(_is_empty(_bare(_type(member))) for member, _ in members)
