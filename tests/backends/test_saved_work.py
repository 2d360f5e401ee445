"""The CPU saves work: it computes rows in pairs, leaves some out, and takes passes in strips."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nnetkit.backends.cpu.backend import CpuBackend, CpuExecutable, available_isas
from nnetkit.base.errors import NnetkitError
from nnetkit.compiler.compile import compile_computation
from nnetkit.computation.options import OptimizeOptions
from nnetkit.lowering.lower import lower
from nnetkit.optimize.pipeline import optimize
from nnetkit.plan import primitives as prim
from nnetkit.runtime.backends import draw_noise, make_backend
from nnetkit.runtime.inference import ChunkOptions, Inference
from nnetkit.runtime.planner import CompileOptions
from nnetkit.runtime.utterance import UtteranceIo
from tests.support import primitive_cases as cases
from tests.support.networks import frames, small_model
from tests.support.random_networks import network_of, random_case


def spliced(offsets, spoil=None):
    """100 rows in one product, and the same rows one by one."""
    case = cases.Case()
    values = case.normal(99 + offsets, 64)
    if spoil:
        values[[50, 71]] = spoil
    x, weights = case.given(values), case.parameter(case.normal(48, 64 * offsets) / 10)
    whole, singly = case.given(np.zeros((100, 48))), case.given(np.zeros((100, 48)))
    for out, row, count in [(whole, 0, 100), *((singly, row, 1) for row in range(100))]:
        segments = [
            prim.ProductSegment(prim.Rows(x.row_range(row + offset, count)), 64 * offset)
            for offset in range(offsets)
        ]
        case.emit(prim.Product(out.row_range(row, count), tuple(segments), weights))
    return case, whole, singly


def results_of(made, isa=None):
    case, *views = made
    results = case.results(CpuBackend(case.tensor_of, isa))
    return [results[view.buffer] for view in views]


@pytest.mark.parametrize("isa", available_isas())
@pytest.mark.parametrize("offsets", [2, 3])
def test_pairs_differ_in_rounding_only_and_can_be_turned_off(isa, offsets, monkeypatch):
    paired, singly = results_of(spliced(offsets), isa)
    assert (paired != singly).any(axis=1).all()
    assert_allclose(paired, singly, atol=1e-5)
    monkeypatch.setenv("NNETKIT_PAIR_ROWS", "off")
    assert_array_equal(results_of(spliced(offsets), isa)[0], singly)


@pytest.mark.parametrize("isa", available_isas())
@pytest.mark.parametrize("count", [2, 3])
def test_a_row_keeps_the_bits_of_its_place_without_its_partner(isa, count):
    def whole_with(pairs, wanted=None):
        case, whole, _ = spliced(count)
        primitives = case.builder.sections[0].primitives
        primitives[0] = primitives[0]._replace(pairs=np.array(pairs))
        executable = case.load(CpuBackend(case.tensor_of, isa))
        executable.run(0, wanted=None if wanted is None else (whole, wanted))
        return executable.array(whole)

    pairs = [(row, row + 1) for row in range(0, 100, 2)]
    paired = whole_with(pairs)
    apart = [each for first, second in pairs for each in ((first, -1), (-1, second))]
    assert_array_equal(whole_with(apart), paired)
    strangers = [(first, 100 - second) for first, second in pairs]  # they share no input
    assert_array_equal(whole_with(strangers), paired)
    wanted = np.random.default_rng(0).random(100) < 0.6
    assert_array_equal(whole_with(pairs, wanted), paired * wanted[:, None])
    assert (whole_with([pair[::-1] for pair in apart]) != paired).any(axis=1).all()


def test_pairs_that_name_no_row_are_refused():
    case, *_ = spliced(2)
    primitives = case.builder.sections[0].primitives
    primitives[0] = primitives[0]._replace(pairs=np.array([[99, 100]]))
    with pytest.raises(NnetkitError, match="its pairs do not hold each row once"):
        case.load(CpuBackend(case.tensor_of))


@pytest.mark.parametrize("heights", [(5, 100), (100, 5)])
def test_plans_with_and_without_pairs_share_their_weights(heights):
    plans = [cases.Case(height) for height in heights]
    weights = plans[0].normal(48, 128) / 10
    for case, height in zip(plans, heights):
        x = case.given(case.normal(height + 1, 64))
        offsets = [x.row_range(offset, height) for offset in range(2)]
        case.builder.product(case.out(height, 48), offsets, case.parameter(weights))
    backend = CpuBackend(plans[0].tensor_of)
    for _ in range(2):
        for case in plans:
            case.assert_matches_reference(backend)
        weights *= -2
        backend.refresh()


def test_a_mistyped_switch_is_refused(monkeypatch):
    monkeypatch.setenv("NNETKIT_PAIR_ROWS", "no")
    with pytest.raises(NnetkitError, match="NNETKIT_PAIR_ROWS must be on or off, not 'no'"):
        results_of(spliced(2))


@pytest.mark.parametrize("spoil", [np.nan, 1e20])
@pytest.mark.parametrize("offsets", [2, 3])
def test_a_bad_input_reaches_no_more_rows_in_pairs(offsets, spoil):
    clean, spoilt = (results_of(spliced(offsets, each))[0] for each in (None, spoil))
    changed = np.flatnonzero((clean != spoilt).any(axis=1))
    assert changed.tolist() == [*range(51 - offsets, 51), *range(72 - offsets, 72)]


@pytest.mark.parametrize("unlike", ["matrix", "width"])
def test_taps_that_only_start_alike_are_not_paired(unlike):
    case = cases.Case()
    x, other = case.given(case.normal(101, 64)), case.parameter(case.normal(101, 64))
    second = other if unlike == "matrix" else x.col_range(0, 48)
    offsets = [x.row_range(0, 100), second.row_range(1, 100)]
    case.builder.product(
        case.out(100, 48), offsets, case.parameter(case.normal(48, 64 + second.cols) / 10)
    )
    case.assert_matches_reference(CpuBackend(case.tensor_of))


def test_rows_where_an_index_jumps_are_not_paired():
    case = cases.Case()
    x, weights = case.given(case.normal(101, 64)), case.parameter(case.normal(48, 128) / 10)
    later = np.arange(1, 101)
    later[[10, 71]] = -1, 5
    offsets = prim.Rows(x.row_range(0, 100)), prim.Rows(x, later)
    segments = tuple(prim.ProductSegment(offset, 64 * n) for n, offset in enumerate(offsets))
    case.emit(prim.Product(case.out(100, 48), segments, weights))
    case.assert_matches_reference(CpuBackend(case.tensor_of))


def test_refresh_reaches_the_weights_of_pairs():
    case, whole, singly = spliced(2)
    backend = CpuBackend(case.tensor_of)
    executable = case.load(backend)
    executable.run(0)
    case.tensors = {key: 1 - tensor for key, tensor in case.tensors.items()}
    backend.refresh()
    executable.run(0)
    assert_allclose(executable.array(whole), executable.array(singly), atol=1e-4)


@pytest.mark.parametrize("precision", ["fp32", "bf16", "int8"])
@pytest.mark.parametrize("share", [0, 0.2, 0.9])
def test_a_product_computes_the_wanted_rows_and_no_others(precision, share):
    case, whole, _ = spliced(2)
    executable = case.load(CpuBackend(case.tensor_of, precision=precision))
    executable.run(0)
    expected, wanted = executable.array(whole).copy(), case.random.random(100) < share
    case.fill(executable)
    executable.run(0, wanted=(whole, wanted))
    assert_allclose(executable.array(whole), expected * wanted[:, None], atol=1e-5)


def feed_by_products(case):
    """Each given matrix now comes from a product, and is NaN in the rows that this leaves out."""
    primitives = case.builder.sections[0].primitives
    for view, values in list(case.contents.items()):
        source, weights = prim.Rows(case.given(values)), case.parameter(np.zeros((view.cols, 0)))
        primitives.insert(0, prim.Product(view, (), weights, bypass=source))
        case.builder.sections[0].labels.append("")
        case.contents[view] = np.full_like(values, np.nan)


@pytest.mark.parametrize("make", [each for each in cases.MAKERS if each is not cases.compression])
def test_wanted_rows_of_each_primitive_rest_on_nothing_left_out(make):
    for seed in range(2 if make is cases.elementwise else 30):
        case = cases.Case(seed)
        make(case)
        written = {each.out.buffer for each in case.builder.sections[0].primitives}
        feed_by_products(case)
        executable = case.load(CpuBackend(case.tensor_of))
        executable.run(0)
        outs = {v: executable.array(v).copy() for v in case.contents if v.buffer in written}
        assert outs
        for out, expected in outs.items():
            wanted = case.random.random(out.rows) < 0.3
            case.fill(executable)
            executable.run(0, wanted=(out, wanted))
            assert np.isfinite(expected).all()
            assert_allclose(executable.array(out)[wanted], expected[wanted], atol=1e-4)


ROW_BY_ROW = {
    "map": lambda c, x: prim.Map(c.given(c.normal(9, 10)), prim.Op.TANH, (x,)),
    "reduce": lambda c, x: prim.Reduce(c.given(c.normal(9, 1)), 1, x),
    "softmax": lambda c, x: prim.Softmax(c.given(c.normal(9, 10)), x),
    "gather": lambda c, x: prim.Gather(c.given(c.normal(9, 2)), 1, x, np.array([3, 0])),
    "lstm": lambda c, x: prim.LstmCell(c.given(c.normal(9, 4)), x, c.parameter(c.normal(3, 2))),
    "bypass": lambda c, x: prim.Product(
        c.given(c.normal(9, 10)), (), c.parameter(np.zeros((10, 0))), bypass=prim.Rows(x)
    ),
}


@pytest.mark.parametrize("kind", ROW_BY_ROW)
def test_unwanted_rows_are_left_out_before_a_step_that_goes_row_by_row(kind):
    case, wanted = cases.Case(), np.arange(9) % 4 == 1
    x = case.given(case.normal(9, 10))
    case.emit(reader := ROW_BY_ROW[kind](case, x))
    feed_by_products(case)
    executable = case.load(CpuBackend(case.tensor_of))
    executable.run(0, wanted=(reader.out, wanted))
    assert_array_equal(np.isfinite(executable.array(x)).all(axis=1), wanted)


def test_a_sum_outside_the_arena_gets_all_its_rows():
    case = cases.Case()
    values, weights = case.normal(9, 10), case.parameter(np.eye(10))
    x, total = case.given(values), case.builder.statistic("total", 9, 10)
    case.builder.product(total, x, weights, accumulate=True)
    feed_by_products(case)
    executable = case.load(CpuBackend(case.tensor_of))
    executable.run(0, wanted=(x, np.zeros(9, bool)))
    assert_array_equal(executable.array(total), values)


@pytest.mark.parametrize("seed", range(40))
def test_wanted_rows_of_a_network_rest_on_nothing_left_out(seed):
    config, request = random_case(seed)
    nnet, random = network_of(config), np.random.default_rng(seed)
    computation = compile_computation(nnet, request)
    optimize(nnet, computation, OptimizeOptions())
    plan = lower(nnet, computation)
    executable, section = make_backend(nnet).load(plan), plan.sections[0]
    inputs = {view: random.normal(size=(view.rows, view.cols)) for view in section.inputs.values()}

    def run(output, wanted):
        executable.arena.values[:] = np.nan
        for view, values in inputs.items():
            executable.array(view)[:] = values
        draw_noise(executable, section, 0)
        executable.run(0, wanted=wanted)
        return executable.array(output).copy()

    for output in section.outputs.values():
        expected = run(output, None)
        assert np.isfinite(expected).all()
        for row in random.integers(output.rows, size=5):
            got = run(output, (output, np.arange(output.rows) == row))
            assert_allclose(got[row], expected[row], atol=1e-5)


@pytest.mark.parametrize("name", ["tdnnf", "lstm"])
def test_batches_want_only_the_rows_of_their_utterances(name, monkeypatch):
    nnet, counts, run = small_model(name).nnet, [], CpuExecutable.run

    def counting_run(executable, section, seconds, wanted):
        counts.append(wanted[1].sum())
        run(executable, section, seconds, wanted)

    monkeypatch.setattr(CpuExecutable, "run", counting_run)
    inference = Inference(nnet, make_backend(nnet), ChunkOptions(), CompileOptions())
    list(inference.compute([UtteranceIo(str(size), frames(size)) for size in (37, 41, 23)]))
    assert sum(counts) == 101


def passes_over_shared_rows(seed):
    """Element-wise steps and sums whose rows coincide, are shifted, or wait for a sum."""
    case = cases.Case(seed)
    height = case.pick([129, 200])
    tall = [case.given(case.normal(height + 1, 100)) for _ in range(3)]
    small, column = (
        [case.given(case.normal(100)) for _ in range(3)],
        case.given(np.ones((height, 1))),
    )
    packed = case.builder.temporary(height, 25)
    case.emit(prim.Compress(packed, tall[0].row_range(0, height), 2, 0.0))
    for _ in range(30):
        order = case.random.permutation(3)
        out, a, b = (tall[n].row_range(case.pick([0, 0, 0, 0, 1]), height) for n in order)
        row, other = case.pick(small), case.pick([*small, column, b, out])
        choices = [
            prim.Map(out, prim.Op.ADD, (a, other), 0.5),
            prim.Map(out, prim.Op.TANH, (a,), 1.0, True),
            prim.Map(row, prim.Op.TANH, (case.pick(small),)),
            prim.Reduce(row, 0, a, case.pick([None, b]), 1 / height, case.flip()),
            prim.Reduce(column, 1, a, None, 0.01),
            prim.Expand(out, packed, 2, 0.0),
        ]
        case.emit(case.pick(choices))
    return case


@pytest.mark.parametrize("seed", range(30))
def test_passes_in_strips_keep_their_order(seed):
    case = passes_over_shared_rows(seed)
    backend = CpuBackend(case.tensor_of)
    backend.cache_size = cases.SMALL_CACHE
    case.assert_matches_reference(backend)


@pytest.mark.parametrize("change", ["step", "blocks", "height"])
def test_passes_over_other_rows_are_not_taken_in_the_same_strips(change):
    case = cases.Case()
    x, y, z = (case.given(case.normal(400, 200)) for _ in range(3))
    first = x.row_range(0, 200).col_range(0, 100)
    second = {
        "step": first._replace(step=2),
        "blocks": z.row_range(0, 100).split(100),
        "height": first.row_range(0, 150),
    }[change]
    out = y.row_range(0, second.height).col_range(0, second.cols)
    case.emit(prim.Map(first, prim.Op.TANH, (first,)))
    case.emit(prim.Map(out, prim.Op.TANH, (second,), 1.0, True))
    backend = CpuBackend(case.tensor_of)
    backend.cache_size = cases.SMALL_CACHE
    case.assert_matches_reference(backend)


def test_strips_do_not_show_in_the_rounding_of_a_sum():
    """Their height follows the CPU's cache, and a result must not."""
    case = cases.Case()
    x, total = case.given(case.normal(200, 50)), case.given(np.zeros(50))
    case.emit(prim.Map(x, prim.Op.TANH, (x,)))
    case.emit(prim.Reduce(total, 0, x))
    backend = CpuBackend(case.tensor_of)
    assert case.load(backend).steps_in_strips == 0
    whole = case.results(backend)[total.buffer]
    backend.cache_size = cases.SMALL_CACHE
    assert case.load(backend).steps_in_strips == 2
    assert_array_equal(case.results(backend)[total.buffer], whole)
