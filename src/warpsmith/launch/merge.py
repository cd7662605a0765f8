"""Laying one spec over another: what the upper one leaves out comes from the lower."""

import re
from typing import Any, TypeVar

import msgspec
from msgspec.structs import asdict, replace

from warpsmith.diagnostics import InputError
from warpsmith.launch.spec import GENERATORS, Data, Param, Request, Spec, Tolerance, by_name

_Struct = TypeVar("_Struct", bound=msgspec.Struct)
_Data = TypeVar("_Data", bound=Data)


def merge(lower: Spec, request: Request) -> Spec:
    """`lower` names every parameter of the kernel, and so does the result."""
    upper = request.spec
    params = _merge_params(lower.params or [], upper.params or [], "the kernel")
    renamed = {old.name: new.name for old, new in zip(lower.params or [], params, strict=True) if old.name != new.name}
    if renamed:
        lower = _with_names(lower, renamed)
        params = _merge_params(lower.params or [], upper.params or [], "the kernel")
    buffers = _merge_entries(by_name(lower.buffers), by_name(upper.buffers))
    for index, param in enumerate(params):
        # A buffer written inside `params` is short for an entry in `buffers`, so such an entry can change it.
        if param.name in buffers and param.is_pointer and param.buffer is None:
            inline = Data(dtype=param.dtype, shape=param.shape, init=param.init, range=param.range)
            buffers[param.name] = _merge_data(inline, buffers[param.name])
            params[index] = Param(name=param.name, const=param.const, buffer=param.name, offset=param.offset)
    merged = replace(
        _overlay(lower, upper),
        params=params,
        buffers=buffers or None,
        globals=_merge_entries(by_name(lower.globals), by_name(upper.globals)) or None,
        options=_overlay(lower.options, upper.options) if lower.options and upper.options else None,
    )
    merged.options = merged.options or upper.options or lower.options
    if isinstance(lower.tolerance, Tolerance) and isinstance(upper.tolerance, Tolerance):
        merged.tolerance = _overlay(lower.tolerance, upper.tolerance)
    merged = msgspec.convert(msgspec.to_builtins(merged), Spec)
    scalars = _scalars(merged.params or [])
    for name, value in request.scalars.items():
        if name not in scalars:
            raise InputError(
                f"{name!r} is neither a key of the launch spec ({', '.join(Spec.__struct_fields__)}) "
                f"nor a scalar parameter of the kernel ({', '.join(scalars) or 'it has none'})"
            )
        scalars[name].value = value
    return merged


def _overlay(lower: _Struct, upper: _Struct) -> _Struct:
    return replace(lower, **{key: value for key, value in asdict(upper).items() if value is not None})


def _scalars(params: list[Param], prefix: str = "") -> dict[str, Param]:
    found: dict[str, Param] = {}
    for param in params:
        if param.fields is not None:
            found |= _scalars(param.fields, f"{prefix}{param.name}.")
        elif not param.is_pointer:
            found[f"{prefix}{param.name}"] = param
    return found


def _merge_entries(lower: dict[str, Data], upper: dict[str, Data]) -> dict[str, Data]:
    return lower | {name: _merge_data(lower.get(name, Data()), entry) for name, entry in upper.items()}


def _merge_data(lower: _Data, upper: _Data) -> _Data:
    if upper.value is not None:
        lower = replace(lower, shape=None, init=None, range=None)
    elif upper.init is not None:
        # A file has a shape of its own.
        lower = replace(lower, value=None, range=None, shape=lower.shape if upper.init in GENERATORS else None)
    elif upper.range is not None:
        lower = replace(lower, value=None, init=None)
    return _overlay(lower, upper)


def _merge_param(lower: Param, upper: Param) -> Param:
    if upper.fields is not None:
        fields = _merge_params(lower.fields, upper.fields, f"{lower.name}") if lower.fields else upper.fields
        return Param(name=upper.name or lower.name, at=lower.at if upper.at is None else upper.at, fields=fields)
    if upper.buffer is not None:
        lower = Param(name=lower.name, at=lower.at, const=lower.const)
    elif (upper.is_pointer and not lower.is_pointer) or (
        upper.value is not None and (lower.is_pointer or lower.fields is not None)
    ):
        lower = Param(name=lower.name, at=lower.at)
    elif upper.shape is not None or upper.init is not None:
        lower = replace(lower, buffer=None)
    return _merge_data(lower, upper)


def _merge_params(lower: list[Param], upper: list[Param], owner: str) -> list[Param]:
    """By name where every name is known. A complete list may bring names of its own, and then goes by position."""
    names = [param.name for param in lower]
    given = [param.name for param in upper if param.name]
    if len(set(given)) < len(given):
        raise InputError(f"two parameters of {owner} have the same name")
    if all(param.name in names for param in upper):
        changes = {param.name: param for param in upper}
        return [_merge_param(param, changes[param.name]) if param.name in changes else param for param in lower]
    if len(upper) != len(lower):
        stranger = next(param.name for param in upper if param.name not in names)
        raise InputError(
            f"{owner} has no parameter named {stranger}; it has {', '.join(map(str, names)) or 'none'}. "
            f"Use those names, or list all {len(lower)} in order."
        )
    return [_merge_param(old, new) for old, new in zip(lower, upper, strict=True)]


def _with_names(spec: Spec, renamed: dict[str | None, str | None]) -> Spec:
    """Sizes follow a parameter to its new name."""

    def rename(size: Any) -> Any:
        if isinstance(size, list):
            return [rename(each) for each in size]
        if isinstance(size, str):
            return re.sub(r"(?<![\w.])\w+", lambda word: renamed.get(word[0]) or word[0], size)
        return size

    params = [
        replace(param, name=renamed.get(param.name, param.name), shape=rename(param.shape))
        for param in spec.params or ()
    ]
    return replace(spec, grid=rename(spec.grid), shared=rename(spec.shared), params=params)
