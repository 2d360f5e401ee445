"""A tall TdnnComponent takes its backward pass as one splice."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from nnetkit.compiler.compile import compile_computation
from nnetkit.compiler.requests import chunk_request
from tests.support.computer import Computer
from tests.support.networks import frames, nnet_from_config


@pytest.mark.parametrize("offsets", [(-1, 0), (0, 3), (-2, 0, 2), (1, -3, 0), (-200, 0, 199)])
@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_the_input_derivative_of_many_rows(offsets, backend):
    nnet = nnet_from_config(
        f"""input-node name=input dim=20
        component name=c type=TdnnComponent input-dim=20 output-dim=50 \
            time-offsets={",".join(map(str, offsets))}
        component-node name=c component=c input=input
        output-node name=output input=c"""
    )
    left, span = max(-min(offsets), 0), 150 + max(-min(offsets), 0) + max(max(offsets), 0)
    request = chunk_request(nnet, 150, 2, input_derivs=True)
    computer = Computer(nnet, compile_computation(nnet, request), backend)
    computer.forward({"input": frames(2 * span, dim=20)})
    dy, expected = frames(300, dim=50), np.zeros((2 * span, 20))
    for offset, weights in zip(offsets, np.split(nnet.components[0].weights, len(offsets), 1)):
        expected[2 * (left + offset) :][:300] += dy @ weights
    assert_allclose(computer.backward({"output": dy})["input"], expected, atol=1e-4)
