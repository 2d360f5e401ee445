"""`dataclass` and `NamedTuple` for modules that a tool loads as it starts.

The standard ones compile source text for each method and each annotation, which for the eighty
records of `nnet-compute` takes as long as running a network on a short utterance. These make the
same classes with less of that, and type checkers see the standard ones.
"""

from __future__ import annotations

import dataclasses
from collections import namedtuple
from functools import partial
from typing import TYPE_CHECKING, Any

__all__ = ["NamedTuple", "dataclass"]


def _items(record: Any) -> list[tuple[str, Any]]:
    return [(field.name, getattr(record, field.name)) for field in dataclasses.fields(record)]


def _init(self: Any, /, *values: Any, **named: Any) -> None:
    fields, kind = self.__dataclass_fields__, type(self).__name__
    if len(values) > len(fields):
        raise TypeError(f"{kind} has {len(fields)} fields, but got {len(values)} values")
    for place, (name, field) in enumerate(fields.items()):
        if place < len(values):
            value = values[place]
        elif field.default_factory is dataclasses.MISSING or name in named:
            value = named.pop(name, field.default)
        else:
            value = field.default_factory()
        if value is dataclasses.MISSING:
            raise TypeError(f"{kind} needs a value for {name!r}")
        object.__setattr__(self, name, value)
    if named:
        raise TypeError(f"{kind} got unknown or repeated fields: {', '.join(named)}")


def _refuse(self: Any, name: str, *value: Any) -> None:
    raise dataclasses.FrozenInstanceError(f"cannot change field {name!r}")


def _repr(self: Any) -> str:
    fields = ", ".join(f"{name}={value!r}" for name, value in _items(self))
    return f"{type(self).__qualname__}({fields})"


def _eq(self: Any, other: Any) -> Any:
    return _items(self) == _items(other) if type(self) is type(other) else NotImplemented


def _hash(self: Any) -> int:
    return hash(tuple(_items(self)))


def _dataclass(cls: Any = None, *, eq: bool = True, frozen: bool = False) -> Any:
    """All the classes share their methods, which take, show and compare every field."""
    if cls is None:
        return partial(_dataclass, eq=eq, frozen=frozen)
    if hasattr(cls, "__post_init__"):
        raise TypeError(f"{cls.__name__} has __post_init__, so it needs the standard dataclass")
    cls.__doc__ = cls.__doc__ or cls.__name__  # or one is made from the signature, slowly
    shared: dict[str, Any] = {"__init__": _init, "__repr__": _repr}
    if frozen:
        shared |= {"__setattr__": _refuse, "__delattr__": _refuse}
    if eq:
        shared |= {"__eq__": _eq, "__hash__": _hash if frozen else None}
    for name in shared.keys() - vars(cls).keys():
        setattr(cls, name, shared[name])
    return dataclasses.dataclass(cls, init=False, repr=False, eq=False)


class _NamedTupleMaker(type):
    """Its module must have `from __future__ import annotations`."""

    def __new__(cls, name: str, bases: tuple[type, ...], body: dict[str, Any]) -> Any:
        if not bases:
            return super().__new__(cls, name, bases, body)
        fields = list(body["__annotations__"])
        defaults = [body[field] for field in fields if field in body]
        if any(field in body for field in fields[: len(fields) - len(defaults)]):
            raise TypeError(f"the fields of {name} that have defaults must come last")
        made = namedtuple(name, fields, defaults=defaults, module=body["__module__"])  # type: ignore[misc]
        for key in body.keys() - fields:
            setattr(made, key, body[key])
        return made


if TYPE_CHECKING:
    from dataclasses import dataclass
    from typing import NamedTuple
else:
    dataclass = _dataclass
    NamedTuple = _NamedTupleMaker("NamedTuple", (), {})
