import pytest

from nnetkit.computation.commands import CommandType as Type
from nnetkit.computation.listing import describe_command
from nnetkit.nnet.network import Nnet
from nnetkit.optimize.passes.convert_addition import convert_addition
from nnetkit.optimize.passes.replace_row_ops import replace_row_ops
from nnetkit.optimize.passes.snip_row_ops import snip_row_ops
from nnetkit.optimize.passes.split_row_ops import split_row_ops
from tests.support.computations import Sketch

NONE = (-1, -1)


def work_after(run_pass, kind, entry, alpha=1.0, written=False):
    """m1 has a row for each of the entry's, and m2 and m3 have 9."""
    sketch = Sketch()
    own, source, _ = sketch.matrix(len(entry), 2), sketch.matrix(9, 2), sketch.matrix(9, 2)
    if written:
        sketch.add(Type.SET_CONST, own, alpha=5.0)
    start = len(sketch.computation.commands)
    if "MULTI" in kind.name:
        sketch.add(kind, own, sketch.listed("indexes_multi", entry), alpha=alpha)
    else:
        table = "indexes_ranges" if kind is Type.ADD_ROW_RANGES else "indexes"
        sketch.add(kind, own, source, sketch.listed(table, entry), alpha=alpha)
    _, result = sketch.after(run_pass)
    return [describe_command(Nnet(), result, command) for command in result.commands[start:]]


@pytest.mark.parametrize(
    ("kind", "entry", "expected"),
    [
        (Type.ADD_ROWS, [-1, 4, -1, 2, -1], ["m1(1:3, 0:1) += m2[4, none x1, 2]"]),
        (Type.ADD_ROWS, [-1, -1], []),
        (Type.COPY_ROWS, [-1, 4], ["m1 = m2[none x1, 4]"]),
        (Type.ADD_ROWS_MULTI, [(3, 1), NONE], ["m1(0:0, 0:1) += [m3[1]]"]),
        (Type.COPY_TO_ROWS_MULTI, [NONE, (3, 1)], ["[m3[1]] = m1(1:1, 0:1)"]),
        (Type.COPY_ROWS_MULTI, [NONE, (3, 1)], ["m1 = [none x1, m3[1]]"]),
        (Type.ADD_ROW_RANGES, [NONE, (2, 5)], ["m1(1:1, 0:1) += sums of m2[2:4]"]),
    ],
)
def test_snipping(kind, entry, expected):
    assert work_after(snip_row_ops, kind, entry) == expected


@pytest.mark.parametrize(
    ("kind", "entry", "expected"),
    [
        (
            Type.ADD_ROWS_MULTI,
            [(2, 3), (2, 4), (3, 6), (3, 3)],
            ["m1(0:1, 0:1) += m2(3:4, 0:1)", "m1(2:3, 0:1) += m3(3:6, 0:1)[3, 0]"],
        ),
        (Type.COPY_ROWS_MULTI, [(3, 7), (3, 3)], ["m1 = [m3[7], m3[3]]"]),  # spread too widely
        (Type.COPY_ROWS_MULTI, [(2, 0), (3, 0), (2, 1)], ["m1 = [m2[0], m3[0], m2[1]]"]),
        (Type.COPY_ROWS_MULTI, [(2, 0), NONE], ["m1 = [m2[0], none x1]"]),
        (Type.ADD_TO_ROWS_MULTI, [(3, 4), (3, 2)], ["m3(2:4, 0:1) += m1[1, none x1, 0]"]),
        (Type.COPY_TO_ROWS_MULTI, [(3, 4), (3, 5)], ["m3(4:5, 0:1) = m1"]),
        (Type.COPY_TO_ROWS_MULTI, [(3, 4), (3, 2)], ["[m3[4], m3[2]] = m1"]),
    ],
)
def test_splitting(kind, entry, expected):
    assert work_after(split_row_ops, kind, entry) == expected


@pytest.mark.parametrize(
    ("kind", "entry", "written", "expected"),
    [
        (Type.ADD_ROWS, [-1, 4, 5, -1], True, "m1(1:2, 0:1) += 2 * m2(4:5, 0:1)"),
        (Type.ADD_ROWS, [4, -1, 5], False, "m1 += 2 * m2[4, none x1, 5]"),
        (Type.ADD_ROWS, [4, 6], False, "m1 += 2 * m2[4, 6]"),
        (Type.COPY_ROWS, [4, 5], True, "m1 = 2 * m2(4:5, 0:1)"),
        (Type.COPY_ROWS, [-1, 4], False, "m1(1:1, 0:1) = 2 * m2(4:4, 0:1)"),
        (Type.COPY_ROWS, [-1, 4], True, "m1 = 2 * m2[none x1, 4]"),  # row 0 must become zero
    ],
)
def test_replacing(kind, entry, written, expected):
    assert work_after(replace_row_ops, kind, entry, 2.0, written) == [expected]


@pytest.mark.parametrize(
    ("kind", "entry", "alpha", "written", "expected"),
    [
        (Type.ADD_ROWS, [4], 2.0, False, "m1 = 2 * m2[4]"),
        (Type.ADD_ROWS, [4], 2.0, True, "m1 += 2 * m2[4]"),
        (Type.ADD_ROWS, [4], 0.0, False, "m1 += 0 * m2[4]"),
        (Type.ADD_TO_ROWS_MULTI, [(3, 1)], 1.0, True, "[m3[1]] = m1"),
        (Type.ADD_TO_ROWS_MULTI, [(3, 1)], 2.0, True, "[m3[1]] += 2 * m1"),
    ],
)
def test_converting_additions(kind, entry, alpha, written, expected):
    assert work_after(convert_addition, kind, entry, alpha, written) == [expected]
