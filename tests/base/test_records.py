"""The quick records behave as the standard ones do."""

from __future__ import annotations

import dataclasses
import pickle
import typing

import pytest

from nnetkit.base import records
from nnetkit.computation.computation import Matrix
from nnetkit.nnet.descriptors import NodeRef, Offset

both_dataclasses = pytest.mark.parametrize("dataclass", [dataclasses.dataclass, records.dataclass])
both_tuples = pytest.mark.parametrize("base", [typing.NamedTuple, records.NamedTuple])


@both_dataclasses
def test_a_dataclass_is_shown_and_compared_by_its_fields(dataclass):
    @dataclass
    class Point:
        x: int
        tags: list[str] = dataclasses.field(default_factory=list)

    @dataclass
    class Pixel(Point):
        pass

    assert repr(Point(1)) == f"{Point.__qualname__}(x=1, tags=[])"
    assert Point(1) == Point(1, []) != Point(1, ["a"])
    assert Point(1) != Pixel(1)
    assert dataclasses.replace(Pixel(1), x=2) == Pixel(2)
    with pytest.raises(TypeError, match="unhashable"):
        hash(Point(1))


@both_dataclasses
def test_frozen_and_uncompared_dataclasses(dataclass):
    @dataclass(frozen=True)
    class Key:
        x: int

    @dataclass(eq=False)
    class Thing:
        x: int

        def __repr__(self):
            return "its own"

    assert len({Key(1), Key(1), Key(2)}) == 2
    with pytest.raises(dataclasses.FrozenInstanceError):
        Key(1).x = 2
    assert len({Thing(1), Thing(1)}) == 2
    assert repr(Thing(1)) == "its own"


@both_dataclasses
@pytest.mark.parametrize(
    ("values", "named"), [((), {}), ((1, 2, 3), {}), ((1,), {"x": 1}), ((1,), {"z": 1})]
)
def test_each_field_takes_one_value(dataclass, values, named):
    @dataclass
    class Point:
        x: int
        y: int = 5

    assert vars(Point(x=1)) == {"x": 1, "y": 5}
    with pytest.raises(TypeError):
        Point(*values, **named)


def test_a_hook_that_would_not_run_is_refused():
    with pytest.raises(TypeError, match="standard dataclass"):
        records.dataclass(type("Checked", (), {"__post_init__": lambda self: None}))


@both_tuples
def test_a_named_tuple_keeps_defaults_and_methods(base):
    class Span(base):
        """Some rows."""

        start: int
        count: int = 1

        @property
        def end(self):
            return self.start + self.count

    assert Span(3) == (3, 1)
    assert Span(3)._replace(count=4).end == 7
    assert (repr(Span(3)), Span.__doc__) == ("Span(start=3, count=1)", "Some rows.")


@both_tuples
def test_defaults_must_come_last(base):
    with pytest.raises(TypeError, match="default"):

        class Span(base):
            start: int = 0
            count: int


def test_records_can_be_pickled():
    values = [Matrix(2, 3), Offset(NodeRef(1), -1)]
    copies = pickle.loads(pickle.dumps(values))
    assert copies == values
    assert list(map(type, copies)) == [Matrix, Offset]
