"""Small changes to a file's bytes, aimed at what parsers get wrong: sizes, names and ends."""

import re
import struct
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

_TEXT_NUMBER = re.compile(rb"(?<![\w.])-?\d[\d.e-]*")
_BINARY_NUMBER = re.compile(rb"(?<=\x04)....", re.DOTALL)
_WORD = re.compile(rb"</?\w+>|[A-Za-z][\w.-]+")

# Sizes in between are valid, and would only be slow.
_EDGES = [0, 0, 1, 1, 2, 3, 7, 33, -1, -1, -2, 2**24 + 1, 2**30, 2**31 - 1, -(2**31)]
_ODD_NUMBERS = b"nan inf -inf 1e38 1e308 1e-320 1e-30 0.5 -0.5 1e -0 0x10 4294967296".split()
_ODD_FLOATS = [struct.pack("<f", float(each)) for each in ("nan", "inf", "-inf", "3e38", "1e-44")]
_SPLICES = [
    *(bytes([each]) for each in b"\0\3\4\x08\xff\n\r\t []()<>=,:;|'\"#@-"),
    *(b"", b"\xff" * 4, b"\xff\xff\xff\x7f", bytes(4), b"\0B", b"9" * 5000, "é²".encode()),
]


@lru_cache(64)
class Sample(NamedTuple):
    data: bytes
    use: Callable[[str], object]  # reads the file of this name, and runs what it holds


def _spans(pattern, data):
    return [found.span() for found in pattern.finditer(data)] or [(0, 0)]


def _number(data, chance):
    if b"\0" in data and chance.random() < 0.8:
        start, end = chance.choice(_spans(_BINARY_NUMBER, data))
        near = int.from_bytes(data[start:end], "little") + chance.choice([-1, 1])
        options = [chance.choice(_EDGES), near]
        packed = [(each % 2**32).to_bytes(4, "little") for each in options]
        return start, end, chance.choice([*packed, *packed, chance.choice(_ODD_FLOATS)])
    start, end = chance.choice(_spans(_TEXT_NUMBER, data))
    if data[start:end].isdigit() and chance.random() < 0.2:
        return start, end, b"%d" % (int(data[start:end]) + chance.choice([-1, 1]))
    odd = chance.random() < 0.3
    return start, end, chance.choice(_ODD_NUMBERS) if odd else b"%d" % chance.choice(_EDGES)


def _word(data, chance):
    (start, end), other = chance.choices(_spans(_WORD, data), k=2)
    return start, end, data[slice(*other)] if chance.random() < 0.8 else b""


def _splice(data, chance):
    start, new = chance.randrange(len(data)), chance.choice(_SPLICES)
    return start, start + chance.choice([0, 1, min(len(new), 4)]), new


def _bit(data, chance):
    start = chance.randrange(len(data))
    return start, start + 1, bytes([data[start] ^ 1 << chance.randrange(8)])


def _block(data, chance):
    """Drop or repeat a line, or a few bytes."""
    start = chance.randrange(len(data))
    end = start + chance.randint(1, 24)
    if b"\0" not in data:
        start, end = data.rfind(b"\n", 0, start) + 1, data.find(b"\n", start) + 1 or len(data)
    return start, end, data[start:end] * chance.choice([0, 2])


def _cut(data, chance):
    return chance.randrange(len(data)), len(data), b""


_CHANGES = [_number] * 7 + [_word] * 3 + [_splice] * 4 + [_bit] * 3 + [_block] * 2 + [_cut]


def mutated(data, chance):
    count = chance.choice([1, 1, 1, 2, 3])
    changes = [chance.choice(_CHANGES)(data, chance) for _ in range(count)]
    for start, end, new in sorted(changes, reverse=True):
        data = data[:start] + new + data[end:]
    return data
