"""That fusion happens. The random networks of the optimizer's tests show that it is right."""

from collections import Counter

import pytest

from nnetkit.compiler.compile import compile_computation
from nnetkit.compiler.requests import chunk_request
from nnetkit.lowering.lower import lower
from nnetkit.optimize.options import OptimizeOptions
from nnetkit.optimize.pipeline import optimize
from tests.support.networks import small_model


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
