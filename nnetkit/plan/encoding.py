"""Plans as bytes, for the cache: JSON and one table of integers, with a checksum."""

from __future__ import annotations

import json
import struct
import zlib
from typing import Any, get_args

import numpy as np

from nnetkit.plan.plan import Placement, Plan, Section
from nnetkit.plan.primitives import Op, Primitive, ProductSegment, Rows
from nnetkit.plan.views import Buffer, Role, View

_HEADER = struct.Struct("<IQ")  # the checksum of the rest, and the length of the JSON
_TUPLES: dict[str, Any] = {
    kind.__name__: kind for kind in (*get_args(Primitive), Rows, ProductSegment)
}


def encode_plan(plan: Plan) -> bytes:
    """The plan must have no noise, since its samplers are functions."""
    tables: list[bytes] = []
    size = 0

    def plain(value: Any) -> Any:
        nonlocal size
        if type(value) is View:
            return [int(field) for field in value]
        if isinstance(value, tuple):
            return [type(value).__name__, *map(plain, value)]
        if isinstance(value, np.ndarray):
            tables.append(value.astype("<i4").tobytes())
            size += value.size
            return ["table", size - value.size, size, *value.shape]
        if isinstance(value, Op):
            return ["op", int(value)]
        return value.item() if isinstance(value, np.generic) else value

    sections = [
        [list(map(plain, each.primitives)), each.labels, each.inputs, each.outputs]
        for each in plan.sections
    ]
    placements = [[number, *place] for number, place in plan.placements.items()]
    whole = [plan.buffers, sections, placements, plan.arena_size, plan.fixed_pairs]
    text = json.dumps(whole, separators=(",", ":"), default=int).encode()
    body = b"".join([text, *tables])
    return _HEADER.pack(zlib.crc32(body), len(text)) + body


def decode_plan(data: bytes) -> Plan | None:
    """None if the bytes are damaged."""
    body = data[_HEADER.size :]
    if not body or _HEADER.unpack_from(data)[0] != zlib.crc32(body):
        return None
    length = _HEADER.unpack_from(data)[1]

    def rich(value: Any) -> Any:
        if type(value) is not list:
            return value
        kind = value[0]
        if type(kind) is int:
            return View(*value)
        if kind == "table":
            return table[value[1] : value[2]].reshape(value[3:])
        if kind == "op":
            return Op(value[1])
        fields = map(rich, value[1:])
        return tuple(fields) if kind == "tuple" else _TUPLES[kind](*fields)

    def views(named: dict[str, list[int]]) -> dict[str, View]:
        return {name: View(*fields) for name, fields in named.items()}

    try:
        table = np.frombuffer(body[length:], "<i4").astype(np.int32)
        buffers, sections, placements, arena_size, fixed_pairs = json.loads(body[:length])
        return Plan(
            [Buffer(rows, cols, Role(role), *names) for rows, cols, role, *names in buffers],
            [
                Section(list(map(rich, primitives)), labels, views(inputs), views(outputs))
                for primitives, labels, inputs, outputs in sections
            ],
            {number: Placement(*place) for number, *place in placements},
            arena_size,
            fixed_pairs,
        )
    except (ValueError, TypeError, LookupError, AttributeError):
        return None
