"""Cuts a description into stages, and runs them."""

from __future__ import annotations

import os
import zlib
from collections.abc import Collection, Hashable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from nnetkit.backends.interface import working
from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import located
from nnetkit.seq2seq.errors import SequenceError
from nnetkit.seq2seq.graph.layers import Network
from nnetkit.seq2seq.graph.loops import is_step, needed
from nnetkit.seq2seq.graph.variables import (
    ROW_WISE,
    Level,
    Op,
    Value,
    Variable,
    as_variable,
    in_order,
    to_value,
)
from nnetkit.seq2seq.run.engine import Engine
from nnetkit.seq2seq.run.loop_stage import LoopStage
from nnetkit.seq2seq.run.search_stage import SearchStage
from nnetkit.seq2seq.run.stages import Derivs, MeasureStage, MoveStage, RowStage, Stage, Values
from nnetkit.seq2seq.run.subnetwork_stage import SubnetworkStage


def _networks_of(variable: Variable) -> list[Network]:
    """The owners of the weights that making this one variable takes."""
    inner = [variable]
    if variable.op is Op.LOOP:
        inner = list(filter(is_step, needed([variable.detail[1]], variable.detail[0].states)[0]))
    elif variable.op is Op.SEARCH:
        inner = needed(variable.detail[0].roots, variable.detail[0].states)[0]
    return [each.detail.network for each in inner if each.op in (Op.LAYER, Op.SUBNETWORK)]


def _groups(order: Sequence[Variable]) -> list[list[Variable]]:
    """The variables of each stage, in an order in which the stages can run.

    Row-wise variables share a stage if they have the same rows, and no other stage between them.
    """
    depths: dict[Variable, int] = {}
    rows_like: dict[Variable, Hashable] = {}
    groups: dict[tuple[int, Hashable], list[Variable]] = {}
    for variable in order:
        inputs = variable.inputs
        owner: Hashable = variable
        depth = max((depths[each] for each in inputs), default=0)
        rows_like[variable] = variable
        if variable.op in ROW_WISE:
            rows_like[variable] = owner = rows_like[inputs[0]]
            apart = any(depths[each] == depth and rows_like[each] != owner for each in inputs)
            depth += 1 if depth % 2 == 0 else 2 * apart  # row-wise stages have odd depths
        elif inputs:
            depth += 2 - depth % 2
            if variable.op in (Op.LOOP, Op.SEARCH):
                owner = variable.detail[0]
            if variable.op is Op.LOOP:
                rows_like[variable] = rows_like[inputs[0]]
        depths[variable] = depth
        if inputs:
            groups.setdefault((depth, owner), []).append(variable)
    return [groups[key] for key in sorted(groups, key=lambda key: key[0])]


class Session:
    """Computes `outputs` for batch after batch. One thread at a time may use it.

    With `training`, dropout is on and `backward` works; `derivs_at` names the data variables
    whose derivatives it returns. The back end is cpu, cuda, reference or reference64.
    """

    def __init__(
        self,
        outputs: Sequence[Variable],
        training: bool = False,
        derivs_at: Collection[Variable] = (),
        backend: str = "cpu",
        precision: str = "fp32",
    ) -> None:
        self._outputs = [as_variable(each) for each in outputs]
        self._order = in_order(self._outputs)
        for variable in filter(is_step, self._order):
            raise SequenceError(f"{variable} exists only in its block; give it to output() there")
        if any(each.op is not Op.DATA for each in derivs_at) or (derivs_at and not training):
            raise SequenceError("derivs_at takes data variables, in a session for training")
        self._derivs_at = list(derivs_at)
        networks = {each: _networks_of(each) for each in self._order}
        owners = dict.fromkeys(each for found in networks.values() for each in found)
        self._engine = Engine(owners, training, backend, precision)
        self._with_derivs = set(derivs_at)
        for variable in self._order if training else ():
            follows = networks[variable] or self._with_derivs.intersection(variable.inputs)
            if follows and variable.op not in (Op.MEASURE, Op.SEARCH):
                self._with_derivs.add(variable)
        self._stages = [self._stage(n, group) for n, group in enumerate(_groups(self._order))]
        self._pending: Values | None = None

    def _stage(self, number: int, group: list[Variable]) -> Stage:
        first, engine = group[0], self._engine
        if first.op in ROW_WISE:
            members = set(group)
            readers = [each for each in self._order if each not in members]
            read = {*self._outputs, *(source for each in readers for source in each.inputs)}
            outputs = [each for each in group if each in read]
            return RowStage(engine, f"rows-{number}", members, outputs, self._with_derivs)
        if first.op is Op.LOOP:
            return LoopStage(engine, group, self._with_derivs)
        if first.op is Op.SEARCH:
            return SearchStage(engine, group)
        if first.op is Op.SUBNETWORK:
            return SubnetworkStage(engine, f"network-{number}", first, self._with_derivs)
        return MoveStage(first) if first.op is Op.ROWS else MeasureStage(first)

    def forward(self, feed: Mapping[Variable, Any], seed: int = 0) -> list[Any]:
        """The outputs. Here and in `feed`, a sequence is a list with a matrix for each sample."""
        self._pending = None
        values: Values = {each: each.detail for each in self._order if each.op is Op.CONSTANT}
        for variable in (each for each in self._order if each.op is Op.DATA):
            if variable not in feed:
                raise SequenceError(f"no value is fed for {variable}")
            with located(f"the value for {variable}"):
                is_sequence = variable.level is Level.SEQUENCE
                values[variable] = to_value(feed[variable], is_sequence, variable.dim)
        self._engine.refresh()
        with working(self._engine.backend):
            for number, stage in enumerate(self._stages):
                stage.forward(values, zlib.crc32(f"{seed} {number}".encode()))
        self._pending = values if self._engine.training else None
        return [_public(values[each], each.dtype) for each in self._outputs]

    def backward(self, derivs: Mapping[Variable, Any]) -> dict[Variable, Any]:
        """From the objective's derivatives by some outputs, each a number or shaped like it.

        It sets `gradients`, and returns the derivatives by the variables in `derivs_at`.
        """
        values = self._pending
        if values is None:
            raise SequenceError("each backward needs a forward before it, in a training session")
        found: Derivs = {}
        for variable, given in derivs.items():
            if variable not in self._outputs:
                raise SequenceError(f"{variable} is not an output of this session")
            shape, is_sequence = values[variable].rows.shape, variable.level is Level.SEQUENCE
            rows = (
                np.full(shape, given) if np.isscalar(given) else to_value(given, is_sequence).rows
            )
            if rows.shape != shape:
                raise SequenceError(f"the derivative by {variable} is {rows.shape}, not {shape}")
            found[variable] = rows.astype(self._engine.dtype)
        self._pending = None
        with working(self._engine.backend):
            for gradient in self.gradients.values():
                gradient.fill(0)
            for stage in reversed(self._stages):
                stage.backward(found)
        return {
            each: _public(Value(found.get(each, 0.0 * values[each].rows), values[each].lengths))
            for each in self._derivs_at
            if each in values
        }

    @property
    def gradients(self) -> dict[tuple[str, str], FloatArray]:
        """Of the last `backward`, under the keys of `Network.parameters`; CuPy's on a GPU."""
        return self._engine.gradients

    def holding(self) -> AbstractContextManager[None]:
        """A block in which a GPU keeps the parameters. The networks have them back after it."""
        return self._engine.resident.holding(self._engine.backend)

    def parameter(self, layer: str, tensor: str) -> FloatArray:
        """The array for an updater to change within `holding`. On a GPU it is CuPy's."""
        return self._engine.resident.to_train(self._engine.backend, layer, tensor)

    def absorb_stats(self) -> None:
        """Give the batch norms of an NnetEncoder the statistics since the last call."""
        self._engine.absorb_stats()

    def write_programs(self, folder: str) -> list[str]:
        """Write the last computation that each stage compiled, for nnet-show. Returns the paths."""
        from nnetkit.compiler.compile import compile_computation
        from nnetkit.computation.program import Program, write_program
        from nnetkit.nnet.model_file import Model
        from nnetkit.optimize.pipeline import optimize

        os.makedirs(folder, exist_ok=True)
        paths, options = [], self._engine.options.optimization
        for name, (nnet, request) in self._engine.compiled.items():
            computation = compile_computation(nnet, request)
            passes = optimize(nnet, computation, options)
            paths.append(os.path.join(folder, f"{name}.program"))
            program = Program(Model(nnet), request, computation, 1, options, passes)
            write_program(program, paths[-1], True)
        return paths


def _public(value: Value, dtype: Any = float) -> Any:
    rows = value.rows if np.dtype(dtype).kind == "f" else value.rows.astype(dtype)
    return rows if value.lengths is None else np.split(rows, value.lengths.cumsum()[:-1])
