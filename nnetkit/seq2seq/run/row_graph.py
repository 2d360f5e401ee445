"""Turns variables that are computed row by row into an Nnet, and compiles it for each shape."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Sequence
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from nnetkit.base import indexes as ix
from nnetkit.computation.request import ComputationRequest, IoSpecification
from nnetkit.nnet.component import Component
from nnetkit.nnet.components.linear import LinearComponent
from nnetkit.nnet.components.words import CrossEntropyComponent, EmbeddingComponent
from nnetkit.nnet.config import add_nodes
from nnetkit.nnet.network import Nnet
from nnetkit.plan.plan import Plan
from nnetkit.seq2seq.errors import SequenceError
from nnetkit.seq2seq.graph.layers import Layer, component_from
from nnetkit.seq2seq.graph.loops import is_step
from nnetkit.seq2seq.graph.variables import ROW_WISE, Op, Variable, in_order
from nnetkit.seq2seq.run.engine import TIED, Engine
from nnetkit.seq2seq.run.frames import Workspace

Runner = TypeVar("Runner")

_MAX_SHAPES = 64


class _NnetBuilder:
    """Each variable becomes the parts of an Append, which are descriptors."""

    def __init__(self, training: bool) -> None:
        self.lines: list[str] = []
        self.components: dict[str, Component] = {}
        self.widths: dict[Variable, int] = {}
        self.id_limits: dict[Variable, int] = {}
        self._parts: dict[Variable, list[str]] = {}
        self._sources: dict[Variable, tuple[str, int]] = {}  # a node and a first column
        self._training = training

    def add_input(self, variable: Variable, name: str, width: int) -> None:
        self.lines.append(f"input-node name={name} dim={width}")
        self._define(variable, name, width)

    def descriptor(self, variables: Sequence[Variable]) -> str:
        parts = [part for each in variables for part in self._parts[each]]
        return parts[0] if len(parts) == 1 else f"Append({', '.join(parts)})"

    def _define(self, variable: Variable, node: str, width: int) -> None:
        self._parts[variable], self.widths[variable] = [node], width
        self._sources[variable] = node, 0

    def add(self, variable: Variable) -> None:
        op, inputs, detail = variable.op, variable.inputs, variable.detail
        widths = [self.widths[each] for each in inputs]
        if op is Op.LAYER:
            self._apply(variable, inputs, *_layer_component(detail))
        elif op is Op.FUNCTION:
            self._function(variable, inputs, detail(widths))
        elif op is Op.DROPOUT and self._training:
            config = f"GeneralDropout dim={widths[0]} dropout-proportion={detail}"
            self._function(variable, inputs, config)
        elif op is Op.SLICE:
            source, start = self._source(inputs[0])
            node, start = f"part-{len(self.lines)}", start + detail
            self.lines.append(
                f"dim-range-node name={node} input-node={source} dim-offset={start} "
                f"dim={variable.dim}"
            )
            self._define(variable, node, variable.dim)
            self._sources[variable] = source, start
        elif op is Op.SCALE:
            self._parts[variable] = [f"Scale({detail!r}, {self._node(inputs[0])})"]
            self.widths[variable] = widths[0]
        elif op is Op.SUM:
            self._parts[variable] = [f"Sum({', '.join(map(self._term, inputs))})"]
            self.widths[variable] = widths[0]
        else:
            self._parts[variable] = [part for each in inputs for part in self._parts[each]]
            self.widths[variable] = sum(widths)

    def _source(self, variable: Variable) -> tuple[str, int]:
        if variable not in self._sources:
            self._function(variable, [variable], f"NoOp dim={self.widths[variable]}")
        return self._sources[variable]

    def _node(self, variable: Variable) -> str:
        self._source(variable)
        return self._parts[variable][0]

    def _term(self, variable: Variable) -> str:
        return self._parts[variable][0] if variable.op is Op.SCALE else self._node(variable)

    def _function(self, variable: Variable, inputs: Sequence[Variable], config: str) -> None:
        name = re.sub(r" [a-z-]+=", "-", config)
        self._apply(variable, inputs, name, component_from(config, np.random.default_rng(0)))

    def _apply(
        self, variable: Variable, inputs: Sequence[Variable], name: str, component: Component
    ) -> None:
        self.components.setdefault(name, component)
        if isinstance(component, EmbeddingComponent | CrossEntropyComponent):
            size = getattr(component, "vocab_size", 0) or len(component.tensor("weights"))
            self.id_limits[inputs[-1]] = min(size, self.id_limits.get(inputs[-1], size))
        node = f"{name}-{len(self.lines)}"
        self.lines.append(
            f"component-node name={node} component={name} input={self.descriptor(inputs)}"
        )
        self._define(variable, node, component.output_dim)


def _layer_component(layer: Layer) -> tuple[str, Component]:
    component = layer.network.components[layer.name]
    if layer.tied:
        return layer.name + TIED, LinearComponent(component.tensor("weights"))
    return layer.name, component


class RowGraph(Generic[Runner]):
    """The computation of `outputs` from the nearest variables that are not `inside` it.

    Rows are sequences of one frame. Inputs and outputs go by their numbers. In a loop, `fixed`
    lists the inputs that do not change. Once `derivs_at` is set, there is a backward part.
    """

    def __init__(
        self,
        engine: Engine,
        name: str,
        outputs: Sequence[Variable],
        inside: Callable[[Variable], bool],
        runner: Callable[[Workspace, Plan, list[int] | None], Runner],
        is_loop: bool = False,
    ) -> None:
        def expand(variable: Variable) -> bool:
            return variable.op in ROW_WISE and inside(variable)

        order = in_order(outputs, expand)
        self.outputs = list(outputs)
        self.inputs = [each for each in order if not expand(each)]
        self._members = [each for each in order if expand(each)]
        self.fixed: list[int] | None = None
        if is_loop:
            self.fixed = [number for number, each in enumerate(self.inputs) if not is_step(each)]
        self.derivs_at: Collection[Variable] | None = None
        self._engine, self._name, self._runner = engine, name, runner
        self._workspace = Workspace(engine)
        self._shapes: dict[tuple[int, ...], Runner] = {}
        self._id_limits: dict[Variable, int] = {}

    def shape(self, rows: int, widths: Sequence[int]) -> Runner:
        """The graph, compiled and loaded for inputs of these sizes."""
        key = (rows, *widths)
        found = self._shapes.pop(key, None)
        if found is None:
            plan = self._engine.plan(self._name, self._nnet(widths), self._request(rows))
            found = self._runner(self._workspace, plan, self.fixed)
            if len(self._shapes) == _MAX_SHAPES:
                del self._shapes[next(iter(self._shapes))]
        self._shapes[key] = found
        return found

    def check_ids(self, variable: Variable, values: NDArray[Any]) -> None:
        limit = self._id_limits.get(variable)
        if limit:
            wrong = values[~((values >= 0) & (values < limit) & (values == np.floor(values)))]
            if wrong.size:
                raise SequenceError(
                    f"the id {wrong[0]:g} is not a whole number from 0 to {limit - 1}"
                )

    def _nnet(self, widths: Sequence[int]) -> Nnet:
        builder = _NnetBuilder(self._engine.training)
        for number, (variable, width) in enumerate(zip(self.inputs, widths)):
            builder.add_input(variable, f"input-{number}", width)
        for variable in self._members:
            builder.add(variable)
        for number, variable in enumerate(self.outputs):
            descriptor = builder.descriptor([variable])
            builder.lines.append(f"output-node name=output-{number} input={descriptor}")
        nnet = Nnet([], list(builder.components.values()), list(builder.components))
        add_nodes(nnet, builder.lines)
        self._id_limits = builder.id_limits
        return nnet

    def _request(self, rows: int) -> ComputationRequest:
        indexes, backward = ix.grid([0], rows), self.derivs_at is not None
        inputs = [
            IoSpecification(f"input-{number}", indexes, variable in (self.derivs_at or ()))
            for number, variable in enumerate(self.inputs)
        ]
        count = len(self.outputs)
        outputs = [IoSpecification(f"output-{n}", indexes, backward) for n in range(count)]
        return ComputationRequest(inputs, outputs, backward)
