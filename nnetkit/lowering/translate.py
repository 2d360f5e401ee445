"""States each command of a computation as primitives, with a fresh buffer for each allocation."""

from __future__ import annotations

from typing import Any

from nnetkit.base import indexes as ix
from nnetkit.base.errors import NnetkitError
from nnetkit.computation.commands import Command
from nnetkit.computation.commands import CommandType as Type
from nnetkit.computation.computation import NnetComputation
from nnetkit.lowering import rows
from nnetkit.lowering.hoisting import Hoister
from nnetkit.lowering.ivectors import split_off_ivector
from nnetkit.lowering.pairs import FramePairing
from nnetkit.nnet.component import Backward, Component, Property
from nnetkit.nnet.network import Nnet
from nnetkit.plan.builder import Builder
from nnetkit.plan.plan import Section
from nnetkit.plan.primitives import Compress, Expand, Product, SumRanges, compressed_cols
from nnetkit.plan.views import View

_BACKPROPS = (Type.BACKPROP, Type.BACKPROP_NO_MODEL_UPDATE)


class CommandTranslator:
    """A marker ends a section. `bound` maps each live matrix to its buffer."""

    def __init__(
        self,
        nnet: Nnet,
        computation: NnetComputation,
        pairing: FramePairing | None = None,
        hoister: Hoister | None = None,
    ) -> None:
        components = dict(zip(nnet.component_names, nnet.components))
        self.builder = Builder(lambda owner, name: components[owner].tensor(name))
        self.bound: dict[int, View] = {}
        self._nnet, self._computation = nnet, computation
        self._pairing, self._hoister = pairing, hoister
        self._memos: dict[int, Any] = {}
        self._packed: dict[int, tuple[View, int, float]] = {}

    def translate(self, commands: list[Command]) -> None:
        for command, label in zip(commands, self._labels(commands)):
            self.builder.label = label
            _HANDLERS[command.type](self, command)

    def _labels(self, commands: list[Command]) -> list[str]:
        """Copies count towards the component that they feed, or whose derivative they pass on."""
        names = self._nnet.component_names
        labels: list[str] = []
        waiting = 0  # commands that have no label yet
        last = "output"  # the component of the last backprop
        for command in commands:
            waiting += 1
            if command.type is Type.PROPAGATE:
                labels += [names[command.arg1]] * waiting
                waiting = 0
            elif command.type in _BACKPROPS:
                labels += [last] * (waiting - 1)
                waiting, last = 1, names[command.arg1]
        return labels + [last] * waiting

    def _view(self, submatrix: int) -> View:
        matrix, row, rows, col, cols = self._computation.submatrices[submatrix]
        return View(self.bound[matrix].buffer, row, rows, col, cols)

    def _matrix(self, submatrix: int) -> int:
        return self._computation.submatrices[submatrix].matrix

    def fresh(self, matrix: int) -> View:
        """Bind the matrix to a new buffer."""
        shape = self._computation.matrices[matrix]
        view = self.bound[matrix] = self.builder.temporary(shape.rows, shape.cols)
        return view

    def _allocate(self, command: Command) -> None:
        self.fresh(self._matrix(command.arg1))

    def _free(self, command: Command) -> None:
        self.bound.pop(self._matrix(command.arg1), None)

    def _swap(self, command: Command) -> None:
        """Outside a loop's back edge a swap only recycles memory, which the arena does better."""
        self.bound.pop(self._matrix(command.arg2), None)
        self._allocate(command)

    def _set_const(self, command: Command) -> None:
        self.builder.copy(self._view(command.arg1), command.alpha)

    def _enter(self, command: Command) -> tuple[Component, Any]:
        """The command's component, which the builder now serves, and its precomputed indexes."""
        self.builder.owner = self._nnet.component_names[command.arg1]
        return self._nnet.components[command.arg1], self._computation.precomputed[command.arg2].data

    def _propagate(self, command: Command) -> None:
        component, precomputed = self._enter(command)
        source, target = command.arg3, command.arg4
        memo_number, stores_stats = command.arg5, command.arg6 > 0
        b, y = self.builder, self._view(target)
        x = self._view(source) if source else b.temporary(0, component.input_dim)
        memo = component.forward(b, x, y, precomputed)
        if self._hoister and self._hoister.splits(command.arg1) and not precomputed:
            self._fix_pairs(command)
            self._hoister.split(b, command.arg1, self._row_indexes(source))
        else:
            self._split_off_ivector(command.arg1)
            self._fix_pairs(command)
        if memo_number > 0:
            self._memos[memo_number] = memo
        if stores_stats:
            component.store_stats(b, None if x == y else x, y, memo)

    def _split_off_ivector(self, component: int) -> None:
        """Make two of the product that the component has just ended with, if it takes one."""
        dim = self._pairing.ivector_dims.get(component) if self._pairing else None
        section = self.builder.sections[-1]
        if dim and section.primitives and type(product := section.primitives[-1]) is Product:
            del section.primitives[-1], section.labels[-1]
            for each in split_off_ivector(product, dim):
                self.builder.emit(each)

    def _fix_pairs(self, command: Command) -> None:
        """Give its pairs to the product that a propagate command has just ended with."""
        if not (self._pairing and self._pairing.has_pairs(command.arg1)):
            return
        primitives, computation = self.builder.sections[-1].primitives, self._computation
        # The optimizer may merge a result into its reader's matrix, whose labels have other
        # times. That leaves the frames of a component's own record, or those of an Append.
        entry = computation.precomputed[command.arg2]
        indexes = entry.output_frames
        if not indexes.size:
            indexes = self._row_indexes(command.arg4 if entry.data else command.arg3)
        if primitives and type(product := primitives[-1]) is Product:
            primitives[-1] = self._pairing.paired(product, command.arg1, indexes)

    def _row_indexes(self, submatrix: int) -> ix.Indexes:
        """Empty if the computation has no labels."""
        matrix, row, rows, _, _ = self._computation.submatrices[submatrix]
        labels = self._computation.row_labels
        return labels[matrix].indexes[row : row + rows] if labels else ix.EMPTY

    def updates(self, command: Command, component: Component) -> bool:
        """Whether a backprop command adds to the component's gradients and statistics."""
        return (
            command.type is Type.BACKPROP
            and self._computation.need_model_derivative
            and Property.UPDATABLE in component.properties
        )

    def _backprop(self, command: Command) -> None:
        component, precomputed = self._enter(command)
        x, y, dx = (
            self._view(each) if each > 0 else None
            for each in (command.arg3, command.arg4, command.arg6)
        )
        update = self.updates(command, component)
        memo = self._memos.pop(command.arg7, None)
        if dx or update:
            dy = self._view(command.arg5)
            component.backward(self.builder, Backward(x, y, dy, dx, precomputed, memo, update))

    def _copy(self, command: Command) -> None:
        out, source, add = self._view(command.arg1), self._view(command.arg2), _adds(command)
        self.builder.copy(out, source, alpha=command.alpha, accumulate=add)

    def _rows(self, command: Command) -> None:
        out, source = self._view(command.arg1), self._view(command.arg2)
        index = self._computation.indexes[command.arg3]
        rows.gather(self.builder, out, source, index, command.alpha, _adds(command))

    def _rows_multi(self, command: Command) -> None:
        inwards = command.type in (Type.COPY_ROWS_MULTI, Type.ADD_ROWS_MULTI)
        move = rows.gather_multi if inwards else rows.scatter_multi
        own, pairs = self._view(command.arg1), self._computation.indexes_multi[command.arg2]
        move(self.builder, own, pairs, self._view, command.alpha, _adds(command))

    def _row_ranges(self, command: Command) -> None:
        out, source = self._view(command.arg1), self._view(command.arg2)
        ranges = self._computation.indexes_ranges[command.arg3]
        self.builder.emit(SumRanges(out, source, ranges, command.alpha, True))

    def _compress(self, command: Command) -> None:
        source, kind = self._view(command.arg1), command.arg2
        packed = self.builder.temporary(source.rows, compressed_cols(source.cols, kind))
        self.builder.emit(Compress(packed, source, kind, command.alpha))
        self._packed[self._matrix(command.arg1)] = packed, kind, command.alpha

    def _decompress(self, command: Command) -> None:
        matrix = self._matrix(command.arg1)
        self.builder.emit(Expand(self.fresh(matrix), *self._packed.pop(matrix)))

    def _accept(self, command: Command) -> None:
        name = self._nnet.nodes[command.arg2].name
        self.builder.sections[-1].inputs[name] = self.fresh(self._matrix(command.arg1))

    def _provide(self, command: Command) -> None:
        name = self._nnet.nodes[command.arg2].name
        self.builder.sections[-1].outputs[name] = self._view(command.arg1)

    def _end_section(self, command: Command) -> None:
        self.builder.sections.append(Section())

    def _nothing(self, command: Command) -> None:
        pass

    def _goto(self, command: Command) -> None:
        raise NnetkitError("this computation is a loop, which runs one segment at a time")


def _adds(command: Command) -> bool:
    return "ADD" in command.type.name


_HANDLERS = {
    Type.ALLOC_MATRIX: CommandTranslator._allocate,
    Type.DEALLOC_MATRIX: CommandTranslator._free,
    Type.SWAP_MATRIX: CommandTranslator._swap,
    Type.SET_CONST: CommandTranslator._set_const,
    Type.PROPAGATE: CommandTranslator._propagate,
    Type.BACKPROP: CommandTranslator._backprop,
    Type.BACKPROP_NO_MODEL_UPDATE: CommandTranslator._backprop,
    Type.MATRIX_COPY: CommandTranslator._copy,
    Type.MATRIX_ADD: CommandTranslator._copy,
    Type.COPY_ROWS: CommandTranslator._rows,
    Type.ADD_ROWS: CommandTranslator._rows,
    Type.COPY_ROWS_MULTI: CommandTranslator._rows_multi,
    Type.COPY_TO_ROWS_MULTI: CommandTranslator._rows_multi,
    Type.ADD_ROWS_MULTI: CommandTranslator._rows_multi,
    Type.ADD_TO_ROWS_MULTI: CommandTranslator._rows_multi,
    Type.ADD_ROW_RANGES: CommandTranslator._row_ranges,
    Type.COMPRESS_MATRIX: CommandTranslator._compress,
    Type.DECOMPRESS_MATRIX: CommandTranslator._decompress,
    Type.ACCEPT_INPUT: CommandTranslator._accept,
    Type.PROVIDE_OUTPUT: CommandTranslator._provide,
    Type.NO_OPERATION: CommandTranslator._nothing,
    Type.NO_OPERATION_PERMANENT: CommandTranslator._nothing,
    Type.NO_OPERATION_MARKER: CommandTranslator._end_section,
    Type.NO_OPERATION_LABEL: CommandTranslator._nothing,
    Type.GOTO_LABEL: CommandTranslator._goto,
}
