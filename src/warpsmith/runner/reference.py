"""Expected results from the user's NumPy function."""

import inspect
import keyword
import re
import runpy
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

import numpy as np

from warpsmith.diagnostics import InputError
from warpsmith.launch.buffers import Buffer
from warpsmith.launch.dtypes import Array, is_float
from warpsmith.launch.model import Launch
from warpsmith.runner.verify import Expected
from warpsmith.toolchain.demangle import demangle, short_names


class NoReferenceError(InputError):
    """The file has no function for this kernel."""


@contextmanager
def _users_code(path: Path) -> Iterator[None]:
    """It may import its neighbours, what it prints stays out of the report, and its errors show only its frames."""
    folder = str(path.resolve().parent)
    sys.path.insert(0, folder)
    try:
        with redirect_stdout(sys.stderr):
            yield
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        start = next((index for index, frame in enumerate(frames) if frame.filename == str(path)), len(frames))
        lines = traceback.format_list(frames[start:]) + traceback.format_exception_only(error)
        raise InputError(f"the reference in {path} failed:\n{''.join(lines).rstrip()}") from error
    finally:
        sys.path.remove(folder)


def _identifier(name: str) -> str:
    """`in` is `in_` in Python, and `p.data` is `p_data`."""
    return re.sub(r"\W+", "_", name) + "_" * keyword.iskeyword(name)


def _find_function(path: Path, kernel: str) -> Callable[..., object]:
    if not path.is_file():
        raise InputError(f"the reference {path} is not a file")
    with _users_code(path):
        namespace = runpy.run_path(str(path))
    names = dict.fromkeys((kernel, short_names(demangle([kernel])[kernel])[2], "reference"))
    for name in names:
        if callable(function := namespace.get(name)):
            return function  # type: ignore[no-any-return]
    raise NoReferenceError(f"{path} has no function named {' or '.join(names)}")


def run_reference(path: Path, launch: Launch) -> Expected:
    """The function takes what it needs by name. It updates buffers in place, or returns their final contents."""
    function = _find_function(path, launch.call.kernel)
    memory = launch.memory
    contents = {name: buffer.initial.copy() for name, buffer in memory.items()}
    available: dict[str, object] = {"grid": launch.call.grid, "block": launch.call.block, **contents}
    for pointer in launch.call.pointers:
        whole = contents[pointer.buffer]
        available[pointer.name] = whole.reshape(-1)[pointer.offset // whole.itemsize :] if pointer.offset else whole
    available |= {name: value if value.ndim else value.item() for name, value in launch.scalars.items()}
    available = {_identifier(name): value for name, value in available.items()}
    arguments: dict[str, object] = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            arguments |= available
        elif name in available:
            arguments[name] = available[name]
        elif parameter.default is parameter.empty and parameter.kind is not parameter.VAR_POSITIONAL:
            raise InputError(f"the reference in {path} takes {name}, but the launch has only {', '.join(available)}")
    with _users_code(path):
        returned = function(**arguments)

    buffers = {_identifier(name): buffer for name, buffer in memory.items()}
    buffers |= {_identifier(p.name): memory[p.buffer] for p in launch.call.pointers if not p.offset}
    if returned is not None and not isinstance(returned, Mapping):
        writable = [name for name, buffer in memory.items() if buffer.writable]
        if len(writable) != 1:
            raise InputError(
                f"the reference in {path} returned one array, but the kernel may write {len(writable)} buffers. "
                f"Return a dict whose keys are among: {', '.join(memory)}"
            )
        returned = {writable[0]: returned}
    for key, value in (returned or {}).items():
        buffer = buffers.get(_identifier(str(key)))
        if buffer is None:
            raise InputError(f"the reference in {path} returned {key!r}, which is none of: {', '.join(buffers)}")
        if value is None:
            contents.pop(buffer.name, None)
        else:
            contents[buffer.name] = _as_contents(value, buffer, path)
    return Expected(str(path), contents)


def _as_contents(value: object, buffer: Buffer, path: Path) -> Array:
    """Rounded, or wrapped, to the buffer's type, as the kernel's own store would."""
    with _users_code(path), np.errstate(all="ignore"):
        given = np.asarray(value)
        array = given.astype(buffer.dtype, order="C")
    subject = f"the reference in {path} returned"
    if array.size != buffer.initial.size or (given.ndim == len(buffer.shape) and given.shape != buffer.shape):
        raise InputError(f"{subject} the shape {list(given.shape)} for {buffer.name}, which is {list(buffer.shape)}")
    if is_float(given.dtype) and not is_float(buffer.dtype) and not np.array_equal(array, given):
        raise InputError(f"{subject} values for {buffer.name} that are not {buffer.dtype.name}")
    return array.reshape(buffer.shape)
