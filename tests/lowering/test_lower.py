"""That fusion happens. The random networks of the optimizer's tests show that it is right."""

from collections import Counter

import pytest
from numpy.testing import assert_allclose

from nnetkit.compiler.compile import compile_computation
from nnetkit.compiler.requests import chunk_request
from nnetkit.computation.options import OptimizeOptions
from nnetkit.lowering.lower import lower
from nnetkit.optimize.pipeline import optimize
from tests.support.computer import Computer
from tests.support.networks import frames, small_model


def lowered(name, options=None, fuse=True):
    nnet = small_model(name).nnet
    computation = compile_computation(nnet, chunk_request(nnet, 30))
    if options:
        optimize(nnet, computation, options)
    return lower(nnet, computation, fuse)


@pytest.mark.parametrize(
    "options", [None, OptimizeOptions(extend_matrices=False), OptimizeOptions()]
)
def test_a_tdnnf_is_nothing_but_products(options):
    (section,) = lowered("tdnnf", options).sections
    *products, softmax = section.primitives
    assert Counter(type(each).__name__ for each in products) == {"Product": 6}
    assert type(softmax).__name__ == "Softmax"
    assert [len(each.segments) for each in products[1:]] == [2, 2, 2, 2, 1]
    for layer in products[2], products[4]:
        assert layer.bias and layer.relu and layer.scale and layer.offset and layer.bypass
        assert layer.bypass_scale == pytest.approx(0.66)


def test_buffers_that_are_dead_share_memory():
    plan = lowered("lstm")
    apart = sum(plan.buffers[n].rows * place.stride for n, place in plan.placements.items())
    assert plan.arena_size < apart / 2


def test_a_splice_of_a_recurrence_is_read_from_one_stack():
    nnet = small_model("lstm").nnet
    computation = compile_computation(nnet, chunk_request(nnet, 30))
    optimize(nnet, computation, OptimizeOptions(extend_matrices=False))
    fused, plain = (Computer(nnet, computation, fuse=each) for each in (True, False))
    (section,) = fused.plan.sections
    *_, splice = (
        each for each, label in zip(section.primitives, section.labels) if label == "c.affine"
    )
    views = [segment.rows.view for segment in splice.segments]
    assert [view.row for view in views] == [0, 3, 6] and len({view.buffer for view in views}) == 1
    inputs = {"input": frames(section.inputs["input"].rows)}
    assert_allclose(fused.forward(inputs)["output"], plain.forward(inputs)["output"], atol=1e-5)
