"""Each of MatrixExtender's conditions, on both sides of its boundary."""

import pytest

from nnetkit.base import indexes as ix
from nnetkit.base.errors import NnetkitError
from nnetkit.compiler.compile import compile_computation
from nnetkit.compiler.requests import chunk_request
from nnetkit.computation.checker import check_computation
from nnetkit.computation.commands import CommandType as Type
from nnetkit.computation.computation import SubMatrix
from nnetkit.computation.options import OptimizeOptions
from nnetkit.computation.packed import PackedComputation
from nnetkit.computation.summary import size_of
from nnetkit.optimize.context import PassContext
from nnetkit.optimize.passes.extend_matrices import extend_matrices
from tests.support.computations import Sketch, commands_of
from tests.support.differential import Trial, optimized
from tests.support.random_networks import network_of


def splice(
    rows=8, source_rows=10, source_row=0, cols=4, rows_below=0, kind=Type.MATRIX_COPY, alpha=1.0
):
    """Rows of a matrix of 4 columns go to the second block of one that has 2 rows above them."""
    sketch = Sketch()
    source, target = sketch.matrix(source_rows, 4), sketch.matrix(2 + rows + rows_below, 8)
    parts = sketch.part(target, 2, rows, 4, cols), sketch.part(source, source_row, rows, 0, cols)
    sketch.add(kind, *parts, alpha=alpha)
    return sketch, source, target


def test_the_destination_grows_and_everything_follows():
    sketch, _, target = splice()
    sketch.add(Type.SET_CONST, sketch.part(target, cols=2), alpha=0.0)
    sketch.add(Type.SET_CONST, target, alpha=3.0)
    sketch.add(Type.DEALLOC_MATRIX, target)
    changes, result = sketch.after(extend_matrices)
    assert changes == 1
    assert [matrix[:2] for matrix in result.matrices[1:]] == [(10, 4), (12, 8)]
    grown = SubMatrix(2, 0, 12, 0, 8)
    assert [result.submatrices[command.arg1] for command in result.commands[2:]] == [
        grown,  # allocation
        grown,  # zeroing
        SubMatrix(2, 2, 10, 4, 4),  # the copy
        SubMatrix(2, 0, 10, 0, 2),  # zeroing of a part
        SubMatrix(2, 0, 10, 0, 8),  # another constant
        grown,  # deallocation
    ]
    assert result.is_whole(result.commands[4].arg2)
    assert ix.t_of(result.row_labels[2].indexes).tolist() == [*range(10), ix.NO_TIME, ix.NO_TIME]
    assert len(result.submatrices) == 6  # the two old operands are gone


@pytest.mark.parametrize(
    ("case", "extended"),
    [
        ({"rows": 80, "source_rows": 100}, True),
        ({"rows": 79, "source_rows": 100}, False),
        ({"rows": 12, "source_rows": 15}, True),  # 0.8 * 15 rounds to just above 12
        ({"rows": 9}, True),
        ({"rows": 10}, False),  # nothing is left out
        ({"source_row": 1}, False),
        ({"cols": 3}, False),
        ({"rows_below": 1}, False),
        ({"alpha": 0.5}, False),
        ({"kind": Type.MATRIX_ADD}, False),
    ],
)
def test_the_shape_of_the_copy(case, extended):
    assert splice(**case)[0].after(extend_matrices)[0] == extended


@pytest.mark.parametrize(
    ("case", "note"),
    [
        ({}, "extended x from 10 to 12 rows to hold x"),
        ({"rows": 7}, "less than --extend-min-proportion=0.8 of the source's rows: x"),
        ({"rows": 10}, "left 1 alone because the sources are whole matrices"),
        ({"source_row": 1}, "does not start at the source's first row: x"),
        ({"cols": 3}, "only some of the source's columns: x"),
        ({"rows_below": 1}, "does not reach the last row: x"),
        ({"alpha": 0.5}, "added or scaled, not copied: x"),
        ({"kind": Type.MATRIX_ADD}, "added or scaled, not copied: x"),
    ],
)
def test_it_says_what_it_did_or_why_not(case, note):
    nnet = network_of("input-node name=x dim=4\noutput-node name=output input=x")
    packed = PackedComputation.of(splice(**case)[0].computation)
    context = PassContext(nnet, packed, OptimizeOptions(), notes=[])
    extend_matrices(context)
    (said,) = context.notes
    assert note in said


@pytest.mark.parametrize(("proportion", "extended"), [(0.7, True), (0.71, False)])
def test_the_proportion_is_an_option(proportion, extended):
    changes, _ = splice(rows=7)[0].after(extend_matrices, extend_min_proportion=proportion)
    assert changes == extended


@pytest.mark.parametrize("kind", [Type.ACCEPT_INPUT, Type.PROVIDE_OUTPUT])
@pytest.mark.parametrize("is_source", [True, False])
def test_only_the_source_may_be_an_input_or_output(kind, is_source):
    sketch, source, target = splice()
    sketch.add(kind, source if is_source else target, 0)
    assert sketch.after(extend_matrices)[0] == is_source


def test_a_copy_within_one_matrix_is_left():
    sketch = Sketch()
    matrix = sketch.matrix(10, 4)
    sketch.add(Type.MATRIX_COPY, sketch.part(matrix, 2, 8), sketch.part(matrix, 0, 8))
    assert sketch.after(extend_matrices)[0] == 0


def test_original_rows_count_after_an_earlier_extension():
    sketch, _, target = splice(rows=8)
    other, last = sketch.matrix(9, 4), sketch.matrix(8, 8)
    sketch.add(Type.MATRIX_COPY, sketch.part(target, 2, 8, 0, 4), sketch.part(other, 0, 8))
    sketch.add(Type.MATRIX_COPY, last, sketch.part(target, 0, 8))  # 8 of 10, but not of 12
    changes, result = sketch.after(extend_matrices)
    assert changes == 3
    assert [matrix.rows for matrix in result.matrices[1:]] == [10, 12, 9, 12]


def append_tdnn(layers=6, dim=128):
    lines, last, width = ["input-node name=input dim=40"], "input", 40
    for layer in range(layers):
        spliced = f"Append(Offset({last}, -1), {last}, Offset({last}, 1))"
        for name, options, source in (
            (f"affine{layer}", f"AffineComponent input-dim={3 * width} output-dim={dim}", spliced),
            (f"relu{layer}", f"RectifiedLinearComponent dim={dim}", f"affine{layer}"),
            (f"norm{layer}", f"BatchNormComponent dim={dim}", f"relu{layer}"),
        ):
            lines.append(f"component name={name} type={options}")
            lines.append(f"component-node name={name} component={name} input={source}")
        last, width = f"norm{layer}", dim
    return network_of("\n".join([*lines, f"output-node name=output input={last}"]))


def test_it_saves_15_percent_in_training_a_spliced_network():
    nnet = append_tdnn()
    compiled = compile_computation(nnet, chunk_request(nnet, 150, training=True))
    off, on = (
        size_of(optimized(nnet, compiled, OptimizeOptions(extend_matrices=switch)))
        for switch in (False, True)
    )
    assert on.peak_bytes <= 0.85 * off.peak_bytes
    assert on.commands < off.commands


def test_the_checker_shares_the_proportion():
    nnet, options = append_tdnn(layers=3, dim=4), OptimizeOptions(extend_min_proportion=0.5)
    request = chunk_request(nnet, 2, training=True)
    computation = optimized(nnet, compile_computation(nnet, request), options)
    assert len(commands_of(computation, Type.MATRIX_COPY)) < 3 * 3 + 2
    check_computation(nnet, computation, request, min_proportion=0.5)
    with pytest.raises(NnetkitError, match=r"too early to be padding \(the first 80%"):
        check_computation(nnet, computation, request)
    Trial(nnet, request, options).run()
