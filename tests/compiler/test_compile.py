import math

import numpy as np
import pytest

from nnetkit.base.errors import NnetkitError
from nnetkit.compiler.context import network_context
from nnetkit.compiler.time_use import time_use
from tests.support.networks import nnet_from_config, one_pass, small_model

TIMES = np.arange(6, dtype=np.float32)[:, None]


def network(descriptor, loop=None):
    lines = ["input-node name=input dim=1", f"output-node name=output input={descriptor}"]
    if loop:
        lines += ["component name=c type=NoOpComponent dim=1"]
        lines += [f"component-node name=a component=c input={loop}"]
    return nnet_from_config("\n".join(lines))


@pytest.mark.parametrize(
    ("descriptor", "loop", "expected"),
    [
        ("Offset(input, 2)", None, [2, 3, 4, 5, 5, 5]),
        ("Sum(Scale(0.5, input), Scale(0.25, input))", None, [0, 0.75, 1.5, 2.25, 3, 3.75]),
        ("Round(input, 3)", None, [0, 0, 0, 3, 3, 3]),
        ("Switch(input, Scale(-1, input))", None, [0, -1, 2, -3, 4, -5]),
        ("Sum(input, IfDefined(Offset(input, 4)))", None, [4, 6, 2, 3, 4, 5]),
        ("Sum(input, Failover(Offset(input, -4), Const(9, 1)))", None, [9, 10, 11, 12, 4, 6]),
        ("a", "Sum(input, IfDefined(Offset(a, -1)))", [0, 1, 3, 6, 10, 15]),
        ("a", "Sum(input, IfDefined(Offset(a, 2)))", [6, 9, 6, 8, 4, 5]),
    ],
)
def test_descriptors_give_known_values(descriptor, loop, expected):
    assert one_pass(network(descriptor, loop), TIMES).ravel().tolist() == expected


@pytest.mark.parametrize(
    ("loop", "message"),
    [
        ("Sum(input, Offset(a, -1))", "lack IfDefined"),
        ("Sum(input, IfDefined(a))", "depends on itself"),
    ],
)
def test_a_recurrence_that_cannot_be_computed_is_explained(loop, message):
    with pytest.raises(NnetkitError, match=message):
        one_pass(network("a", loop), TIMES)


@pytest.mark.parametrize(
    ("name", "context", "finite", "reach"),
    [
        ("tdnnf", (5, 5), True, (5, 5)),
        ("ivector", (4, 4), True, (4, 4)),
        ("lstm", (5, 5), False, (math.inf, 5)),
        ("blstm", (0, 0), False, (math.inf, math.inf)),
        ("padded-cnn", (1, 1), False, (3, 3)),
    ],
)
def test_context_and_reach(name, context, finite, reach):
    use = time_use(small_model(name).nnet)
    assert network_context(small_model(name).nnet) == context
    assert (use.finite, (use.left, use.right)) == (finite, reach)
