"""A dictionary that fills itself. A hit costs no Python call, so `map` can look up a whole function's words."""

from collections.abc import Callable
from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")

REMEMBERED = 1 << 20
"""A memo starts afresh at this size, which bounds the memory of a long-running process."""


class Memo(dict[K, V]):
    __slots__ = ("_compute",)

    def __init__(self, compute: Callable[[K], V]) -> None:
        self._compute = compute

    def __missing__(self, key: K) -> V:
        if len(self) >= REMEMBERED:
            self.clear()
        self[key] = value = self._compute(key)
        return value
