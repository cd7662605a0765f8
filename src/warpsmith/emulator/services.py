"""Functions that the driver supplies. Arguments start at R4, a result goes there, and R20 says where to return."""

from collections.abc import Callable, Iterator
from itertools import repeat

import numpy as np

from warpsmith.emulator.access import WORD, Use, load
from warpsmith.emulator.formats import Conversion, parse_format
from warpsmith.emulator.lanes import Array
from warpsmith.emulator.memory import locate_generic
from warpsmith.emulator.records import Counts, StopError, UnsupportedError
from warpsmith.emulator.threads import Threads, joined

FIRST_ARGUMENT = 4
RETURN_ADDRESS = 20
MAX_PRINTED = 1 << 20
"""Characters. It is the size of the GPU's buffer too."""
MAX_STRING = 1 << 16


def _pair(threads: Threads, register: int) -> Array:
    low, high = threads.batch.files["R"][register : register + 2, threads.rows]
    return joined(low, high)


def _read(threads: Threads, addresses: Array, size: int) -> Array:
    words = load(threads, locate_generic(threads, addresses, size, Use.LOAD), size)
    return threads.full(joined(*words) if size > WORD else words[0])


def _strings(threads: Threads, addresses: Array) -> list[str]:
    """For each enabled lane."""
    memory, pointers = threads.batch.machine.memory, addresses[threads.lanes].tolist()
    known = {0: b"(null)"}
    for address in set(pointers):
        region = memory.nearest(address)
        if region and 0 <= (offset := address - region.start) < len(region.data):
            known[address] = region.data[offset : offset + MAX_STRING].tobytes().partition(b"\0")[0]
    reading = threads.lanes & ~np.isin(addresses, np.array(list(known), np.uint64))
    columns: list[Array] = []
    while reading.any() and len(columns) < MAX_STRING:
        readers, rows, column = threads.only(reading), reading.any(axis=1), np.zeros(threads.shape, np.uint8)
        column[rows] = _read(readers, addresses[rows] + np.uint64(len(columns)), 1) * readers.lanes
        columns.append(column[threads.lanes])
        reading = column != 0
    private = np.array(columns, np.uint8).reshape(len(columns), len(pointers)).T
    found = (known.get(address, own.tobytes().rstrip(b"\0")) for address, own in zip(pointers, private, strict=True))
    return [text.decode(errors="replace") for text in found]


def _print(threads: Threads, text: str) -> int:
    """Gives the number of arguments, each of which lies at a multiple of its size."""
    record, arguments = threads.batch.record, _pair(threads, FIRST_ARGUMENT + 2)
    offset = count = 0

    def next_argument(size: int) -> Array:
        nonlocal offset, count
        start = -(offset // -size) * size
        offset, count = start + size, count + 1
        return _read(threads, arguments + np.uint64(start), size)

    def column(part: str | Conversion) -> Iterator[str]:
        if isinstance(part, str):
            return repeat(part)
        stars = next_argument(WORD)[threads.lanes].tolist() if part.width == "*" else repeat(0)
        values = next_argument(part.size)
        own = _strings(threads, values) if part.letter == "s" else values[threads.lanes].tolist()
        return map(part.render, own, stars)

    columns = [column(part) for part in parse_format(text)]
    for lane in range(threads.count):
        if record.printed_characters >= MAX_PRINTED:
            record.unprinted += threads.count - lane
            break
        record.printed.append("".join(map(next, columns)))
        record.printed_characters += max(len(record.printed[-1]), 1)
    return count


def _vprintf(threads: Threads) -> None:
    batch, formats = threads.batch, _pair(threads, FIRST_ARGUMENT)
    texts = np.full(threads.shape, None, object)
    texts[threads.lanes] = _strings(threads, formats)
    results = np.full(threads.shape, -1, np.int32)
    for text in dict.fromkeys(texts[threads.lanes & (formats != 0)]):
        same = (texts == text) & (formats != 0)
        results[same] = _print(threads.only(same), text)
    register = batch.files["R"][FIRST_ARGUMENT]
    register[threads.rows] = np.where(threads.lanes, results.view(np.uint32), register[threads.rows])


def _fail_assertion(threads: Threads) -> None:
    condition, file, function = (_strings(threads, _pair(threads, FIRST_ARGUMENT + step))[0] for step in (0, 2, 6))
    line = threads.batch.files["R"][FIRST_ARGUMENT + 4, threads.rows][threads.lanes][0]
    threads.batch.report("assert", threads.mask, f"{file}:{line}: {function}: the assertion `{condition}` failed")
    raise StopError


_SERVICES: dict[str, Callable[[Threads], None]] = {"vprintf": _vprintf, "__assertfail": _fail_assertion}


def serve(threads: Threads, name: str) -> None:
    """Runs the function and returns from it. What it reads is not counted as the call's traffic."""
    if name not in _SERVICES:
        raise UnsupportedError(f"a call to {name}")
    batch = threads.batch
    counts, batch.counts = batch.counts, Counts()
    _SERVICES[name](threads)
    batch.counts = counts
    threads.jump(_pair(threads, RETURN_ADDRESS))
