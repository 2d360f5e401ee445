"""What the runtime relies on: refreshing, sums, sections, shared arenas and threads."""

from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pytest

from nnetkit.backends.cpu.backend import CpuBackend, available_isas
from nnetkit.backends.reference import ReferenceBackend
from nnetkit.base.devices import to_host
from nnetkit.base.errors import NnetkitError
from nnetkit.plan import primitives as prim
from nnetkit.plan.plan import Section
from nnetkit.plan.views import Role
from tests.support.plans import plan_of
from tests.support.primitive_cases import Case


class Affine(Case):
    """One layer, with its gradients in a second section."""

    def __init__(self, rows=3):
        super().__init__()
        weights, bias = self.parameter(self.normal(70, 20)), self.parameter(self.normal(70))
        self.x, self.y = self.given(self.normal(rows, 20)), self.given(np.zeros((rows, 70)))
        self.builder.product(self.y, self.x, weights, bias=bias)
        self.builder.sections.append(Section())
        self.builder.affine_gradient(self.x, self.y, "0", "1")

    def expected(self):
        return self.contents[self.x] @ self.tensors["layer", "0"].T + self.tensors["layer", "1"]

    def check(self, executable):
        self.fill(executable)
        executable.run(0)
        np.testing.assert_allclose(to_host(executable.array(self.y)), self.expected(), atol=2e-5)


def test_refresh_reaches_every_loaded_plan(make_backend):
    case = Affine()
    backend = make_backend(case.tensor_of)
    executables = [case.load(backend), case.load(backend)]
    for _ in range(2):
        for executable in executables:
            case.check(executable)
        case.tensors = {key: 1 - tensor for key, tensor in case.tensors.items()}
        backend.refresh()


def test_gradients_add_up_over_runs(make_backend):
    case = Affine()
    executable = case.load(make_backend(case.tensor_of))
    seconds = np.zeros(2)
    executable.run(0)
    executable.run(1)
    executable.run(1, seconds)
    x, y = case.contents[case.x], case.expected()
    weights, bias = (to_host(executable.sums[Role.GRADIENT, "layer", name]) for name in "01")
    np.testing.assert_allclose(weights, 2 * y.T @ x, atol=1e-4)
    np.testing.assert_allclose(bias, [2 * y.sum(0)], 0, 1e-4)
    assert seconds.sum() > 0


def test_a_shared_arena_grows(make_backend):
    small, large = Affine(2), Affine(500)
    backend = make_backend(small.tensor_of)
    first = small.load(backend)
    small.check(first)
    second = backend.load(plan_of(large.builder), share_with=first)
    large.check(second)
    small.check(first)
    first.array(small.x)[0, 0] = 1234
    assert second.array(large.x)[0, 0] == 1234


def test_tensors_may_have_any_layout(make_backend):
    case = Affine()
    weights, bias = case.tensors.values()
    case.tensors["layer", "0"] = np.asfortranarray(weights, np.float64)
    case.tensors["layer", "1"] = np.frombuffer(b"?" + bias.tobytes(), np.float32, offset=1)
    case.check(case.load(make_backend(case.tensor_of)))


def test_a_tensor_that_changed_shape_is_refused(make_backend):
    case = Affine()
    executable = case.load(make_backend(case.tensor_of))
    case.tensors["layer", "0"] = np.zeros((7, 20), np.float32)
    with pytest.raises(NnetkitError, match="made for 70 x 20"):
        executable.run(0)


def test_threads_and_plans_share_one_packing():
    cases = [Affine(rows) for rows in (1, 50, 200, 400)]
    asked = []
    backend = CpuBackend(lambda *key: asked.append(key) or cases[0].tensor_of(*key))

    def work(case):
        executable = case.load(backend)
        for _ in range(5):
            case.check(executable)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, cases))
    assert asked.count(("layer", "0")) == 1


@pytest.mark.parametrize("isa", available_isas())
@pytest.mark.parametrize("precision", ["fp32", "bf16", "int8"])
def test_a_row_does_not_depend_on_the_rows_beside_it(isa, precision):
    case = Case()
    x, weights = case.given(case.normal(40, 2500)), case.parameter(case.normal(70, 2500))
    bias, scale, offset = (case.parameter(case.normal(70)) for _ in range(3))
    whole, pieces = case.given(np.zeros((40, 70))), case.given(np.zeros((40, 70)))
    for out, cuts in ((whole, [0, 40]), (pieces, [0, 1, 3, 6, 10, 15, 40])):
        for start, end in pairwise(cuts):
            segments = (prim.ProductSegment(prim.Rows(x.row_range(start, end - start)), 0),)
            rows = out.row_range(start, end - start)
            case.emit(
                prim.Product(rows, segments, weights, False, 0.3, False, bias, True, scale, offset)
            )
    results = case.results(CpuBackend(case.tensor_of, isa, precision))
    np.testing.assert_array_equal(results[whole.buffer], results[pieces.buffer])


@pytest.mark.parametrize("isa", available_isas())
def test_denormals_are_flushed_only_during_a_run(isa):
    case = Case()
    out = case.given([1e-30])
    case.builder.map(out, prim.Op.MUL, out, 1e-10)
    assert case.results(CpuBackend(case.tensor_of, isa))[out.buffer] == 0
    assert case.results(ReferenceBackend(case.tensor_of))[out.buffer] > 0


def test_the_environment_chooses_the_instruction_set(monkeypatch):
    tensor_of, isas = Case().tensor_of, available_isas()
    monkeypatch.setenv("NNETKIT_ISA", "")
    assert CpuBackend(tensor_of).isa == isas[0]
    monkeypatch.setenv("NNETKIT_ISA", isas[-1])
    assert CpuBackend(tensor_of).isa == isas[-1]
    monkeypatch.setenv("NNETKIT_ISA", "mmx")
    assert CpuBackend(tensor_of, isas[0]).isa == isas[0]
    with pytest.raises(NnetkitError, match=f"NNETKIT_ISA: 'mmx' is not .* choose from {isas[0]}"):
        CpuBackend(tensor_of)
