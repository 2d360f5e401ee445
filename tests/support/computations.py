"""Small computations written by hand."""

import numpy as np

from nnetkit.base import indexes as ix
from nnetkit.computation.commands import Command
from nnetkit.computation.commands import CommandType as Type
from nnetkit.computation.computation import Matrix, NnetComputation, RowLabels
from nnetkit.computation.options import OptimizeOptions
from nnetkit.computation.packed import PackedComputation
from nnetkit.nnet.network import Nnet
from nnetkit.optimize.context import PassContext
from nnetkit.optimize.renumber import renumber


class Sketch:
    def __init__(self):
        self.computation = NnetComputation()
        self.part = self.computation.new_submatrix

    def matrix(self, rows, cols, zeroed=True):
        """An allocated matrix, or with `zeroed=False` one that no command has made yet."""
        labels = RowLabels(False, np.zeros(rows, np.int32), ix.grid(range(rows)))
        whole = self.computation.new_matrix(Matrix(rows, cols), labels)
        if zeroed:
            self.add(Type.ALLOC_MATRIX, whole)
            self.add(Type.SET_CONST, whole, alpha=0.0)
        return whole

    def add(self, kind, *arguments, alpha=1.0):
        self.computation.commands.append(Command(kind, *arguments, alpha=alpha))

    def listed(self, table, entry):
        getattr(self.computation, table).append(np.array(entry, np.int32))
        return len(getattr(self.computation, table)) - 1

    def after(self, run_pass, **options):
        """The number of changes that one pass makes, and its result."""
        context = PassContext(
            Nnet(), PackedComputation.of(self.computation), OptimizeOptions(**options)
        )
        changes = run_pass(context)
        renumber(context.packed)
        return changes, context.packed.unpack()


def positions_of(computation, *kinds):
    return [at for at, command in enumerate(computation.commands) if command.type in kinds]


def commands_of(computation, *kinds):
    return [command for command in computation.commands if command.type in kinds]
