"""The side file of a checkpoint: named arrays, in Kaldi's binary form."""

from __future__ import annotations

import json
import math
from typing import Any

from numpy.typing import NDArray

from nnetkit.base.errors import NnetkitError, quoted
from nnetkit.io.tokens import read_object, write_object

State = dict[str, NDArray[Any]]

VERSION = 1
_TAG = "<NnetkitTrainingState>"
_TYPES = ("float32", "float64", "int64")


def save_state(state: State, wxfilename: str) -> None:
    with write_object(wxfilename, True) as writer:
        writer.token(_TAG, "<Version>")
        writer.int(VERSION)
        writer.int(len(state))
        for name, values in sorted(state.items()):
            head = json.dumps([name, values.dtype.name, values.shape]).encode()
            writer.int(len(head))
            writer.bytes(head + values.tobytes())


def load_state(rxfilename: str) -> State:
    state = {}
    with read_object(rxfilename) as reader:
        if not (reader.binary and reader.accept(_TAG)):
            raise reader.error("this is not a training state, as --write-state makes")
        reader.expect("<Version>")
        if (version := reader.int()) != VERSION:
            raise reader.error(
                f"the training state has format version {version}, and this nnetkit reads {VERSION}"
            )
        for _ in range(reader.count()):
            head = reader.take(reader.count(), "the state")
            try:
                name, kind, shape = json.loads(head)
                if kind not in _TYPES or not all(type(n) is int and n >= 0 for n in shape):
                    raise ValueError
                state[str(name)] = reader.array(kind, math.prod(shape), "the state").reshape(shape)
            except (ValueError, TypeError, RecursionError):
                raise reader.error("the training state is damaged") from None
    return state


def stored_like(state: State, name: str, like: NDArray[Any]) -> NDArray[Any]:
    """The array of this name, which must have the shape and the type of `like`."""
    if name not in state or state[name].shape != like.shape or state[name].dtype != like.dtype:
        raise NnetkitError(f"the training state does not fit the model at {quoted(name)}")
    return state[name]


def prefixed(prefix: str, state: State) -> State:
    return {f"{prefix}/{name}": values for name, values in state.items()}


def within(prefix: str, state: State) -> State:
    """The part of a state that `prefixed` put under this prefix."""
    start = f"{prefix}/"
    return {name[len(start) :]: state[name] for name in state if name.startswith(start)}
