"""The record of one back edge, as a protocol buffer."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from importlib import resources
from typing import Any

from nnetkit.base.errors import NnetkitError, quoted
from nnetkit.base.extras import import_extra

_FIELD = re.compile(r"^\s*optional (\w+) (\w+) = (\d+);", re.MULTILINE)
_MAX_VARINT_BYTES = 10


def _message_class() -> Any:
    """Built from the .proto file, since generated code would tie users to one protobuf version."""
    descriptors, pools, factory = (
        import_extra(f"google.protobuf.{name}", "export")
        for name in ("descriptor_pb2", "descriptor_pool", "message_factory")
    )
    file = descriptors.FileDescriptorProto(name="rnn_state.proto", package="nnetkit")
    message, field = file.message_type.add(name="RnnState"), descriptors.FieldDescriptorProto
    text = resources.files(__package__).joinpath(file.name).read_text()
    for kind, name, number in _FIELD.findall(text):
        code = getattr(field, f"TYPE_{kind.upper()}")
        message.field.add(name=name, number=int(number), type=code, label=field.LABEL_OPTIONAL)
    pool = pools.DescriptorPool()
    pool.Add(file)
    return factory.GetMessageClass(pool.FindMessageTypeByName("nnetkit.RnnState"))


_Message = _message_class()
_NAMES = tuple(field.name for field in _Message.DESCRIPTOR.fields)


class DecodeError(NnetkitError, ValueError):
    """The bytes are no RnnState."""


class RnnState:
    """An unset field reads as "", 0 or False, and is not written. Setting None unsets one."""

    __slots__ = ("_message",)

    state_array: str
    back_edge_source_array: str
    size: int
    num_dims: int
    discardable: bool

    def __init__(
        self,
        *,
        state_array: str | None = None,
        back_edge_source_array: str | None = None,
        size: int | None = None,
        num_dims: int | None = None,
        discardable: bool | None = None,
    ) -> None:
        values = state_array, back_edge_source_array, size, num_dims, discardable
        object.__setattr__(self, "_message", _Message(**dict(zip(_NAMES, values))))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._message, _known(name))

    def __setattr__(self, name: str, value: Any) -> None:
        if value is None:
            self._message.ClearField(_known(name))
        else:
            setattr(self._message, _known(name), value)

    def __eq__(self, other: object) -> bool:
        return (
            bool(self._message == other._message) if isinstance(other, RnnState) else NotImplemented
        )

    def __repr__(self) -> str:
        fields = (f"{field.name}={value!r}" for field, value in self._message.ListFields())
        return f"RnnState({', '.join(fields)})"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).decode, (self.encode(),)

    def copy(self) -> RnnState:
        return self.decode(self.encode())

    def clear(self) -> None:
        self._message.Clear()

    def encode(self) -> bytes:
        return bytes(self._message.SerializeToString())

    def encoded_len(self) -> int:
        return int(self._message.ByteSize())

    def merge(self, other: bytes | RnnState) -> None:
        """Take the fields that are set in a record or its encoding, or on an error none."""
        data, parsed = other.encode() if isinstance(other, RnnState) else other, _Message()
        try:
            parsed.MergeFromString(bytes(memoryview(data)))
        except import_extra("google.protobuf.message", "export").DecodeError:
            raise DecodeError("the bytes are not an RnnState, or are cut short") from None
        except UnicodeDecodeError:
            parsed = None
        if parsed is None or any(isinstance(value, bytes) for _, value in parsed.ListFields()):
            raise DecodeError("a name in the RnnState is not UTF-8")
        self._message.MergeFrom(parsed)

    @classmethod
    def decode(cls, data: bytes) -> RnnState:
        state = cls()
        state.merge(data)
        return state

    def encode_length_delimited(self) -> bytes:
        length, prefix = self.encoded_len(), bytearray()
        while length > 0x7F:
            prefix.append(length & 0x7F | 0x80)
            length >>= 7
        return bytes([*prefix, length]) + self.encode()

    def merge_length_delimited(self, data: bytes) -> int:
        """Merge the first record of `data`, and return how many bytes it took."""
        length = 0
        for start, byte in enumerate(data[:_MAX_VARINT_BYTES], 1):
            length |= (byte & 0x7F) << 7 * (start - 1)
            if byte < 0x80 and start + length <= len(data):
                self.merge(data[start : start + length])
                return start + length
            if byte < 0x80:
                break
        raise DecodeError("the length before the RnnState is damaged, or more than the bytes hold")

    @classmethod
    def decode_length_delimited(cls, data: bytes) -> RnnState:
        state = cls()
        state.merge_length_delimited(data)
        return state


def _known(name: str) -> str:
    if name not in _NAMES:
        raise AttributeError(f"RnnState has no field {name!r}")
    return name


def consumed(states: Iterable[RnnState], read: Collection[str]) -> list[RnnState]:
    """The states whose array is read. Any other is dropped if it is discardable, or is an error."""
    kept = []
    for state in states:
        if state.state_array in read:
            kept.append(state)
        elif not state.discardable:
            raise NnetkitError(
                f"nothing reads {quoted(state.state_array)}, which is not discardable"
            )
    return kept
