"""What only this back end has. The suite that all share is in the folder above."""

import numpy as np
import pytest

from nnetkit.base.devices import to_host
from nnetkit.base.errors import NnetkitError
from nnetkit.plan import primitives as prim
from nnetkit.runtime.backends import backend_over
from tests.backends.cuda.standin.state import CUBLASError
from tests.support import primitive_cases as cases
from tests.support.primitive_cases import Case

pytestmark = pytest.mark.usefixtures("cupy")


def on_gpu(case, precision="fp32", keep_float=frozenset()):
    return backend_over(case.tensor_of, "cuda", precision, keep_float)


def mixed_case():
    case = Case(4)
    for make in cases.MAKERS:
        make(case)
    for _ in range(5):
        cases.product(case)
    return case


def assert_runs_repeat():
    case = mixed_case()
    executable, runs = case.load(on_gpu(case)), []
    for _ in range(3):
        case.fill(executable)
        executable.run(0)
        runs.append({view.buffer: to_host(executable.array(view)) for view in case.contents})
    case.assert_near_reference(runs[2])
    np.testing.assert_equal(runs[0], runs[1])
    np.testing.assert_equal(runs[0], runs[2])


def test_a_graph_repeats_the_first_run_bit_for_bit(monkeypatch):
    monkeypatch.setattr("nnetkit.backends.cuda.sections._warn_once", pytest.fail)
    assert_runs_repeat()


def test_a_capture_that_fails_costs_only_speed(machine, capsys):
    machine.captures_fail = True
    assert_runs_repeat()
    assert capsys.readouterr().err.count("runs call by call") == 1
    assert not machine.counts["graph launches"]


def test_later_runs_are_one_launch_and_no_copy(machine):
    case = mixed_case()
    executable = case.load(on_gpu(case))
    executable.run(0)
    executable.run(0)
    machine.counts.clear()
    executable.run(0)
    assert machine.counts == {"graph launches": 1}


@pytest.mark.parametrize(("cols", "width", "calls"), [(128, 1024, (1, 1)), (1024, 128, (0, 2))])
def test_a_layer_is_its_products_and_one_epilogue(machine, cols, width, calls):
    case = Case()
    x, out = case.given(case.normal(12, cols)), case.given(np.zeros((9, width)))
    segments = tuple(
        prim.ProductSegment(prim.Rows(x.row_range(3 * n, 9)), n * cols) for n in (0, 1)
    )
    weights = case.parameter(case.normal(width, 2 * cols) / 30)
    bias, scale, offset = (case.parameter(case.normal(width)) for _ in range(3))
    bypass = prim.Rows(case.given(case.normal(9, width)))
    case.emit(prim.Product(out, segments, weights, False, 1, 0, bias, 1, scale, offset, bypass))
    case.assert_matches_reference(on_gpu(case))
    done = [machine.counts[name] for name in ("kernel pack", "products", "kernel epilogue")]
    assert done == [*calls, 1]


def test_shapes_beyond_one_block_or_one_round():
    case = Case(5)
    for axis, shape in ((0, (1500, 40)), (1, (3, 2500))):
        out = case.out(*((shape[0], 1) if axis else (1, shape[1])))
        case.emit(prim.Reduce(out, axis, case.view(*shape), case.view(*shape), 0.5, True))
    for log in (False, True):
        case.emit(prim.Softmax(case.out(3, 2500), case.view(3, 2500), log))
    case.emit(prim.Map(case.out(9000, 70), prim.Op.ABS, (case.view(9000, 70),)))
    source, peepholes = case.view(40, 203), case.view(3, 40, make=case.parameter)
    views = case.out(40, 203), source, peepholes, case.view(40, 80)
    case.emit(prim.LstmCellBackward(*views, repair=case.view(5, 40)))
    case.assert_matches_reference(on_gpu(case))


@pytest.mark.parametrize("precision", ["tf32", "fp16", "bf16"])
def test_values_that_fit_the_format_give_exact_results(precision):
    case = cases.exact_in_eight_bits()
    case.assert_matches_reference(on_gpu(case, precision))


@pytest.mark.parametrize(("precision", "limit"), [("tf32", 1e-3), ("fp16", 1e-3), ("bf16", 4e-3)])
def test_lower_precision_is_used_where_asked_and_follows_the_weights(precision, limit):
    case = Case()
    x, out = case.normal(256, 256), case.given(np.zeros((256, 256)))
    case.builder.product(out, case.given(x), case.parameter(case.normal(256, 256)))
    for kept in (frozenset(), frozenset({"layer"})):
        backend = on_gpu(case, precision, kept)
        if backend.precision != precision:
            pytest.skip(f"this GPU has no {precision}")
        executable = case.load(backend)
        for _ in range(3):
            case.tensors["layer", "0"] = weights = case.normal(256, 256)
            backend.refresh()
            executable.run(0)
            expected = x.astype(float) @ weights.T
            error = np.linalg.norm(to_host(executable.array(out)) - expected)
            share = error / np.linalg.norm(expected)
            assert share < 1e-6 if kept else 1e-5 < share < limit


def test_a_tensor_on_the_device_is_read_where_it_lies(cupy):
    case = Case()
    out = case.given([[0, 0]])
    case.builder.copy(out, case.parameter([1, 2]))
    backend = on_gpu(case)
    executable = case.load(backend)
    for start in (3, 5):
        case.tensors["layer", "0"] = tensor = cupy.full(2, start, np.float32)
        backend.refresh()
        for added in (1, 2, 3):
            tensor += 1
            executable.run(0)
            assert to_host(executable.array(out)).tolist() == [[start + added] * 2]


def test_an_old_gpu_says_that_it_falls_back(machine, capsys):
    machine.capability = "75"
    assert on_gpu(Case(), "fp16").precision == "fp16"
    assert on_gpu(Case(), "bf16").precision == "fp32"
    assert "no bf16 arithmetic" in capsys.readouterr().err


@pytest.mark.parametrize("newer", [-1, 1])
def test_cublas_is_found_when_cupy_has_loaded_another_version(cupy, machine, monkeypatch, newer):
    from nnetkit.backends.cuda import blas

    version = cupy.cuda.runtime.runtimeGetVersion() - 1000 * newer
    monkeypatch.setattr(cupy.cuda.runtime, "runtimeGetVersion", lambda: version)
    assert blas.library.__wrapped__()._handle == cupy.cuda.get_cublas_handle()._handle


@pytest.mark.parametrize(
    ("status", "message"),
    [(1, "cuBLAS cannot start"), (3, "out of memory .*; use fewer"), (13, "GPU failed: CUBLAS")],
)
def test_failures_of_cupys_own_products_are_errors(machine, status, message):
    with pytest.raises(NnetkitError, match=message), on_gpu(Case()).working():
        raise CUBLASError(status)


def test_a_plan_that_reaches_outside_its_buffers_is_refused():
    case = Case()
    out = case.given([[0.0]])
    case.emit(prim.Gather(out, 0, case.given([[1.0]]), np.array([1])))
    with pytest.raises(NnetkitError, match="an index is out of range"):
        case.load(on_gpu(case))
