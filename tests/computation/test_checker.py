"""Each case damages a computation that Kaldi optimized, and expects the damaged command named."""

import numpy as np
import pytest

from nnetkit.base.errors import NnetkitError
from nnetkit.computation.commands import Command
from nnetkit.computation.commands import CommandType as Type
from nnetkit.computation.computation import PrecomputedEntry
from tests.support.computations import positions_of


def fault_of(program):
    with pytest.raises(NnetkitError) as caught:
        program.check()
    return str(caught.value)


def call_of(program, kind, component):
    number, commands = (
        program.model.nnet.component_names.index(component),
        program.computation.commands,
    )
    return next(at for at in positions_of(program.computation, kind) if commands[at].arg1 == number)


def change(program, position, **fields):
    commands = program.computation.commands
    commands[position] = commands[position]._replace(**fields)


@pytest.mark.parametrize(
    ("kind", "fields", "fault"),
    [
        (Type.ALLOC_MATRIX, {"arg1": 0}, "submatrix 0 is not one of 1 to"),
        (Type.MATRIX_COPY, {"arg2": 10**6}, "submatrix 1000000 is not one of"),
        (Type.MATRIX_COPY, {"arg2": 1}, "the target has 3 columns, and the source 2"),
        (Type.MATRIX_ADD, {"alpha": float("nan")}, "its constant is nan"),
        (Type.COPY_ROWS, {"arg3": 99}, "it uses list 99"),
        (Type.COPY_TO_ROWS_MULTI, {"alpha": 2.0}, "cannot scale"),
        (Type.SWAP_MATRIX, {"arg2": 1}, "differ in shape"),
        (Type.COMPRESS_MATRIX, {"arg2": 5}, "format is unknown"),
        (Type.COMPRESS_MATRIX, {"arg2": 3}, "range is not between"),
        (Type.ACCEPT_INPUT, {"arg2": 2}, "node 2 is not an input or an output"),
        (Type.PROPAGATE, {"arg1": 6}, "it uses component 6, but the model has 6"),
        (Type.PROPAGATE, {"arg2": 50}, "precomputed indexes are absent"),
        (Type.PROPAGATE, {"arg2": 0}, "precomputed indexes do not fit 'tdnn'"),
        (Type.PROPAGATE, {"arg2": 2}, "precomputed indexes do not fit 'tdnn'"),
        (Type.PROPAGATE, {"arg4": 1}, "output dimension of 'tdnn' is 3, but its operand has 2"),
        (Type.BACKPROP, {"arg4": 0}, "an operand that 'final' needs at its output is absent"),
        (Type.BACKPROP, {"arg7": 3}, "a memo, which 'final' does not use"),
        (
            Type.NO_OPERATION_PERMANENT,
            {"type": Type.GOTO_LABEL},
            "one goto at most, which comes last",
        ),
    ],
)
def test_bad_operands(program, kind, fields, fault):
    position = positions_of(program.computation, kind)[0]
    change(program, position, **fields)
    message = fault_of(program)
    assert message.startswith(f"command c{position} (k")
    assert fault in message


@pytest.mark.parametrize(
    ("kind", "fault"),
    [
        (Type.ALLOC_MATRIX, "is not allocated"),
        (Type.SET_CONST, "which nothing has written"),
        (Type.COPY_ROWS, "which nothing has written"),
        (Type.COMPRESS_MATRIX, "is not compressed"),
        (Type.DECOMPRESS_MATRIX, "is still compressed"),
        (Type.PROVIDE_OUTPUT, "no command passes 'output'"),
        (Type.NO_OPERATION_MARKER, "'output' is passed twice"),
    ],
)
def test_a_missing_command(program, kind, fault):
    del program.computation.commands[positions_of(program.computation, kind)[0]]
    assert fault in fault_of(program)


@pytest.mark.parametrize(
    ("kind", "fault"),
    [
        (Type.ALLOC_MATRIX, "is allocated a second time"),
        (Type.DEALLOC_MATRIX, "is freed a second time"),
        (Type.COMPRESS_MATRIX, "is compressed a second time"),
    ],
)
def test_a_repeated_command(program, kind, fault):
    position, commands = positions_of(program.computation, kind)[0], program.computation.commands
    commands.insert(position, commands[position])
    assert fault_of(program).startswith(f"command c{position + 1} ")
    assert fault in fault_of(program)


def test_the_first_of_two_faults_is_named(program):
    commands = program.computation.commands
    commands.insert(1, Command(Type.DEALLOC_MATRIX, commands[0].arg1))
    change(program, len(commands) - 1, arg1=-7)
    reader = positions_of(program.computation, Type.COPY_ROWS)[0]
    assert fault_of(program) == f"command c{reader} (kCopyRows): m1 has been freed"


@pytest.mark.parametrize(("row", "is_valid"), [(-2, False), (11, True), (12, False)])
def test_row_numbers(program, row, is_valid):
    computation = program.computation
    number = computation.commands[positions_of(computation, Type.COPY_ROWS)[0]].arg3
    computation.indexes[number] = np.full(12, row, np.int32)
    if is_valid:
        program.check()
    else:
        assert f"it reads row {row} of a source that has 12" in fault_of(program)


@pytest.mark.parametrize(("row", "fault"), [(1, "writes a row twice"), (2, "out of range")])
def test_scattered_rows(program, row, fault):
    computation = program.computation
    number = computation.commands[positions_of(computation, Type.COPY_TO_ROWS_MULTI)[0]].arg2
    computation.indexes_multi[number][0, 1] = row
    assert fault in fault_of(program)


def test_precomputed_rows_must_lie_in_the_operands(program):
    data = program.computation.precomputed[1].data
    program.computation.precomputed[1] = PrecomputedEntry(type(data)(1, [0, 3]))
    assert "do not fit 'tdnn' with 12 input and 10 output rows" in fault_of(program)


def test_a_memo_must_have_been_left(program):
    change(program, call_of(program, Type.PROPAGATE, "norm"), arg5=0)
    position = call_of(program, Type.BACKPROP, "norm")
    assert fault_of(program).startswith(f"command c{position} (kBackprop): 'norm' needs a memo")


def test_only_some_components_work_in_place(program):
    position = call_of(program, Type.BACKPROP, "relu")
    change(program, position, arg6=program.computation.commands[position].arg5)
    assert "that it also reads" in fault_of(program)


def test_signs_cannot_stand_in_for_values(program):
    commands, relu = program.computation.commands, call_of(program, Type.BACKPROP, "relu")
    commands.insert(relu + 1, Command(Type.MATRIX_ADD, commands[relu].arg6, commands[relu].arg4))
    assert fault_of(program).startswith(f"command c{relu + 1} (kMatrixAdd): only the signs of m")


def test_shapes(program):
    parts, matrices = program.computation.submatrices, program.computation.matrices
    parts[1] = parts[1]._replace(row=1)
    assert fault_of(program) == "submatrix 1 reaches outside its matrix"
    matrices[2] = matrices[2]._replace(cols=2**30)
    assert "matrix m2 has more than 2147483648 elements" in fault_of(program)


def test_the_request_must_match(program):
    program.request.inputs[0].has_deriv = True
    assert "no command passes the derivative at 'input'" in fault_of(program)
    program.request.inputs[0].indexes = program.request.inputs[0].indexes[1:]
    assert "c0 passes 12 rows of 'input', but the request has 11" in fault_of(program)
