"""The encodings that DWARF's sections share."""

import struct

from warpsmith.binary.elf import DamageError

LONG_FORMAT = 0xFFFFFFFF
MAX_LEB128_BITS = 70


class Cursor:
    """Reads values one after another."""

    __slots__ = ("at", "data")

    def __init__(self, data: bytes | bytearray, at: int = 0) -> None:
        self.data, self.at = data, at

    def byte(self) -> int:
        self.at += 1
        return self.data[self.at - 1]

    def take(self, count: int) -> bytes:
        self.at += count
        if self.at > len(self.data):
            raise DamageError("a debug record is cut short")
        return bytes(self.data[self.at - count : self.at])

    def integer(self, width: int) -> int:
        return int.from_bytes(self.take(width), "little")

    def unsigned(self) -> int:
        value = 0
        for shift in range(0, MAX_LEB128_BITS, 7):
            byte = self.data[self.at]
            self.at += 1
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value
        raise DamageError("a number in a debug record is too long")

    def signed(self) -> int:
        start, value = self.at, self.unsigned()
        return value - (1 << 7 * (self.at - start)) if self.data[self.at - 1] & 0x40 else value

    def string(self) -> str:
        end = self.data.find(0, self.at)
        return self.take((end if end >= 0 else len(self.data)) + 1 - self.at)[:-1].decode(errors="replace")

    def record(self) -> tuple[int, int]:
        """Reads a record's length. Gives where the record ends, and the width of the offsets in it."""
        length, width = self.integer(4), 4
        if length == LONG_FORMAT:
            length, width = self.integer(8), 8
        if self.at + length > len(self.data):
            raise DamageError("a debug record runs past the end of its section")
        return self.at + length, width


def put_integer(data: bytearray, at: int, width: int, value: int) -> None:
    struct.pack_into({1: "<B", 2: "<H", 4: "<I", 8: "<Q"}[width], data, at, value)


def leb128(value: int, *, signed: bool = False) -> bytes:
    encoded = bytearray()
    while not (-0x40 <= value < 0x40 if signed else value < 0x80):
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    encoded.append(value & 0x7F)
    return bytes(encoded)
