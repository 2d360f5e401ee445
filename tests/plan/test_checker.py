"""Bad plans are refused by name, by the checker and before native code runs them."""

import numpy as np
import pytest

from nnetkit.backends.cpu.backend import CpuBackend
from nnetkit.base.errors import NnetkitError
from nnetkit.plan import primitives as prim
from nnetkit.plan.checker import check_plan
from nnetkit.plan.plan import Placement, Plan, Section
from nnetkit.plan.primitives import Op
from nnetkit.plan.views import Buffer, Role, View
from tests.support import primitive_cases as cases
from tests.support.plans import plan_of

A, B, WEIGHTS, UNPLACED = (View(number, 0, 4, 0, 4) for number in range(4))
INDEX = np.arange(4)


def plan_with(primitive, placement=None):
    buffers = [Buffer(4, 4), Buffer(4, 4), Buffer(4, 4, Role.PARAMETER, "c", "w"), Buffer(4, 4)]
    placements = {0: Placement(0, 16), 1: placement or Placement(64, 16)}
    return Plan(buffers, [Section([primitive], ["layer1"])], placements, 128)


def copy(out, source):
    return prim.Map(out, Op.COPY, (source,))


def product(rows=None, col=0, **fields):
    return prim.Product(A, (prim.ProductSegment(rows or prim.Rows(B), col),), WEIGHTS, **fields)


def load(plan):
    CpuBackend(lambda *_: np.zeros((4, 4))).load(plan)


both = pytest.mark.parametrize("check", [check_plan, load])


@both
@pytest.mark.parametrize(
    ("primitive", "fault"),
    [
        (copy(A, B._replace(row=1)), "outside its buffer"),
        (copy(A, B._replace(step=2)), "outside its buffer"),
        (copy(A, B._replace(rows=2, blocks=2, hop=1)), "outside its buffer"),
        (copy(A, B._replace(col=2**32)), "outside its buffer"),
        (copy(A, B._replace(row=-1)), "negative"),
        (copy(A, B._replace(buffer=9)), "does not exist"),
        (copy(A, UNPLACED), "no place"),
        (copy(WEIGHTS, A), "writes to a parameter"),
        (copy(A, B.col_range(0, 3)), "4 x 3, not 4 x 4"),
        (prim.Map(A, Op.ADD, (B,)), "number of operands"),
        (prim.Map(A, 99, (B, B, B)), "unknown"),
        (product(col=1), "outside the weights"),
        (product(col=-1), "outside the weights"),
        (product(prim.Rows(B, INDEX + 1)), "out of range"),
        (product(prim.Rows(B, INDEX + 2**32)), "out of range"),
        (product(prim.Rows(B, INDEX[:3])), "an index has the shape"),
        (product(bias=B), "the bias is 4 x 4"),
        (product(bypass=prim.Rows(B.row_range(0, 3))), "the bypass is 3 x 4"),
        (prim.Outer(A, B, B.row_range(0, 3)), "b is 3 x 4"),
        (prim.Reduce(A, 0, B), "not 1 x 4"),
        (prim.Gather(A, 2, B, INDEX), "axis"),
        (prim.Gather(A, 1, B, INDEX - 2), "out of range"),
        (prim.Gather(A, 1, B, INDEX / 2), "integers"),
        (prim.Scatter(A, 0, B, INDEX + 1), "out of range"),
        (prim.SumRanges(A, B, np.array([[0, 5]] * 4)), "out of bounds"),
        (prim.SumRanges(A, B, np.array([[2, 1]] * 4)), "out of bounds"),
        (prim.Softmax(A, B.col_range(0, 2)), "the source is 4 x 2"),
        (prim.LstmCell(A, B, WEIGHTS.row_range(0, 3)), "does not fit"),
        (prim.Compress(A, B, 1, 1.0), "not 4 x 1"),
        (prim.Expand(A, B, 5, 1.0), "kind"),
    ],
)
def test_an_unsafe_primitive_is_named(check, primitive, fault):
    with pytest.raises(NnetkitError, match=rf"primitive 0 \(\w+ of layer1\): .*{fault}"):
        check(plan_with(primitive))


@both
@pytest.mark.parametrize("placement", [Placement(80, 16), Placement(-16, 16), Placement(64, 0)])
def test_a_bad_placement_is_named(check, placement):
    with pytest.raises(NnetkitError, match="buffer 1"):
        check(plan_with(copy(A, B), placement))


@pytest.mark.parametrize(
    ("primitive", "fault"),
    [
        (copy(A.row_range(0, 3), A.row_range(1, 3)), "overlaps"),
        (product(prim.Rows(A)), "overlaps"),
        (product(bypass=prim.Rows(A, INDEX)), "overlaps"),
        (copy(A.windows(2, 2, 1), 0.0), "blocks that overlap"),
        (copy(A._replace(step=0), 0.0), "one row twice"),
        (prim.Scatter(A, 0, B, INDEX // 2), "repeats"),
    ],
)
def test_clashing_writes_are_named(primitive, fault):
    with pytest.raises(NnetkitError, match=fault):
        check_plan(plan_with(primitive))


def test_interleaved_views_do_not_clash():
    check_plan(plan_with(copy(A.row_range(0, 2, 2), A.row_range(1, 2, 2))))
    check_plan(plan_with(copy(A.windows(1, 2, 2), A.windows(1, 2, 2, start=1))))


def damaged(value, case):
    """A copy of a primitive, or a part of one, with one number in it changed."""
    if isinstance(value, tuple) and value:
        parts = list(value)
        place = case.random.integers(len(parts))
        parts[place] = damaged(parts[place], case)
        return type(value)(*parts) if hasattr(value, "_fields") else tuple(parts)
    if isinstance(value, np.ndarray | int) and not isinstance(value, bool):
        return value + case.pick([-2, -1, 1, 2, 40])
    return value


@pytest.mark.parametrize("make", cases.MAKERS, ids=lambda make: make.__name__)
def test_the_native_check_agrees_with_the_checker_on_damaged_plans(make):
    def fault_found_by(check):
        try:
            check(plan)
        except NnetkitError as error:
            return str(error)
        return None

    harmless = ("overlap", "one row twice", "repeats")
    for seed in range(10 if make is cases.elementwise else 100):
        case = cases.Case(seed)
        make(case)
        plan = plan_of(case.builder)
        for primitive in plan.sections[0].primitives * 4:
            plan.sections = [Section([damaged(primitive, case)])]
            fault = fault_found_by(check_plan)
            if not (fault and any(word in fault for word in harmless)):
                assert fault_found_by(CpuBackend(case.tensor_of).load) == fault
