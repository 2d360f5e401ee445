"""Rules for propagate and backprop commands, which must suit the model's components."""

from __future__ import annotations

from typing import NamedTuple

from nnetkit.base.errors import NnetkitError, quoted
from nnetkit.computation.checks.parts import Parts, require
from nnetkit.computation.checks.rehearsal import rehearse
from nnetkit.computation.commands import Command
from nnetkit.computation.computation import NnetComputation, SubMatrix
from nnetkit.nnet.component import Property
from nnetkit.nnet.network import Nnet

_NONE = SubMatrix(0, 0, 0, 0, 0)


class _ComponentInfo(NamedTuple):
    name: str
    properties: frozenset[Property]
    input_dim: int
    output_dim: int


class _Memo(NamedTuple):
    """The propagate that left a memo. The backprop that takes it must be the same in all this."""

    component: int
    precomputed: int
    input_rows: int
    output_rows: int


class CallRules:
    def __init__(self, nnet: Nnet, computation: NnetComputation, parts: Parts) -> None:
        self._nnet, self._precomputed, self._parts = nnet, computation.precomputed, parts
        self._infos = [
            _ComponentInfo(
                quoted(name),
                frozenset(flag for flag in Property if flag in component.properties),
                component.input_dim,
                component.output_dim,
            )
            for name, component in zip(nnet.component_names, nnet.components)
        ]
        self._memos: dict[int, _Memo] = {}

    def _component(self, command: Command) -> _ComponentInfo:
        if not 0 <= command.arg1 < len(self._infos):
            raise NnetkitError(
                f"it uses component {command.arg1}, but the model has {len(self._infos)}"
            )
        info = self._infos[command.arg1]
        if command.arg2:
            require(0 < command.arg2 < len(self._precomputed), "its precomputed indexes are absent")
            require(
                Property.SIMPLE not in info.properties, f"{info.name} takes no precomputed indexes"
            )
        return info

    def _operand(
        self, number: int, info: _ComponentInfo, is_input: bool, needed: bool
    ) -> SubMatrix:
        side = "input" if is_input else "output"
        if not number:
            if needed:
                raise NnetkitError(f"an operand that {info.name} needs at its {side} is absent")
            return _NONE
        part, dim = self._parts.get(number), info.input_dim if is_input else info.output_dim
        if part.cols != dim:
            raise NnetkitError(
                f"the {side} dimension of {info.name} is {dim}, but its operand has "
                f"{part.cols} columns"
            )
        contiguous = Property.INPUT_CONTIGUOUS if is_input else Property.OUTPUT_CONTIGUOUS
        if contiguous in info.properties and not self._parts.is_contiguous(part):
            raise NnetkitError(f"{info.name} needs an {side} without gaps between its rows")
        return part

    def propagate(self, command: Command) -> None:
        info = self._component(command)
        simple = Property.SIMPLE in info.properties
        x = self._operand(command.arg3, info, True, simple)
        y = self._operand(command.arg4, info, False, True)
        require(not simple or x.rows == y.rows, "its input and output differ in rows")
        self._parts.check_apart(x, y, Property.PROPAGATE_IN_PLACE in info.properties)
        require(command.arg6 in (0, 1), "its statistics flag is not 0 or 1")
        if command.arg5:
            require(command.arg5 > 0, "its memo has a negative number")
            require(command.arg5 not in self._memos, f"memo {command.arg5} is already in use")
            self._memos[command.arg5] = _Memo(command.arg1, command.arg2, x.rows, y.rows)
        if not simple:
            self._rehearse(command, x.rows, y.rows, None)

    def backprop(self, command: Command) -> None:
        info = self._component(command)
        x = self._operand(
            command.arg3, info, True, Property.BACKPROP_NEEDS_INPUT in info.properties
        )
        y = self._operand(
            command.arg4, info, False, Property.BACKPROP_NEEDS_OUTPUT in info.properties
        )
        dy = self._operand(command.arg5, info, False, True)
        dx = self._operand(command.arg6, info, True, Property.UPDATABLE not in info.properties)
        simple = Property.SIMPLE in info.properties
        input_rows = dy.rows if simple else x.rows or dx.rows
        rows_agree = (
            x.rows in (0, input_rows) and dx.rows in (0, input_rows) and y.rows in (0, dy.rows)
        )
        require(rows_agree, "its operands differ in rows")
        self._parts.check_apart(dx, dy, Property.BACKPROP_IN_PLACE in info.properties)
        self._parts.check_apart(dx, x)
        self._parts.check_apart(dx, y)
        if Property.USES_MEMO in info.properties:
            memo = self._memos.pop(command.arg7, None)
            if memo is None:
                raise NnetkitError(
                    f"{info.name} needs a memo, and no command left memo {command.arg7}"
                )
            input_rows = input_rows or memo.input_rows
            own = _Memo(command.arg1, command.arg2, input_rows, dy.rows)
            require(memo == own, f"memo {command.arg7} comes from another step")
        elif command.arg7:
            raise NnetkitError(
                f"it has a memo, which {info.name} does not use (is it in test mode?)"
            )
        if not simple:
            self._rehearse(command, input_rows, dy.rows, dx is not _NONE)

    def _rehearse(self, command: Command, inputs: int, outputs: int, wants_dx: bool | None) -> None:
        component, data = self._nnet.components[command.arg1], self._precomputed[command.arg2].data
        if fault := rehearse(component, data, inputs, outputs, wants_dx):
            raise NnetkitError(
                f"its precomputed indexes do not fit {self._infos[command.arg1].name} with "
                f"{inputs} input and {outputs} output rows ({fault})"
            )
