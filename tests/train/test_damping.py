"""Natural gradient must restore the norm of its samples, however little the damping leaves."""

import numpy as np
import pytest

from nnetkit.train import gradients
from nnetkit.train.objectives.frames import FrameObjective
from nnetkit.train.trainer import Trainer
from nnetkit.train.updates import natural_gradient
from tests.support import training as make


def trained(text, minibatches):
    nnet = make.network(text)
    trainer, before = Trainer(nnet, FrameObjective(nnet)), make.parameters(nnet)
    for minibatch in minibatches:
        trainer.step(minibatch)
    return make.parameters(nnet) - before


def test_the_norm_is_kept_where_few_of_many_classes_occur(monkeypatch):
    ratios = []

    def measured(estimate, samples, *settings):
        found, update = natural_gradient.precondition(estimate, samples, *settings)
        before = samples.copy().astype(np.float64)
        after = before * found.scale
        found.damp_rows(after)
        ratios.append(np.linalg.norm(after) / np.linalg.norm(before))
        return found, update

    monkeypatch.setattr(gradients, "precondition", measured)
    trained(make.WIDE_CLASSIFIER, make.minibatches(4, make=make.wide_example))
    assert ratios == pytest.approx([1] * 8, abs=2e-3)


@pytest.mark.parametrize(
    "splice",
    [
        "Append(Offset(input, -1), input)",
        "Append(IfDefined(Offset(input, -5)), input)",
        "Append(Scale(2, input), ReplaceIndex(input, t, 0))",
        "Append(Round(input, 3), IfDefined(Offset(input, 50)))",
    ],
)
def test_damping_the_samples_themselves_gives_the_same_step(monkeypatch, splice):
    text = make.config(*make.TDNNF).replace("Append(Offset(input, -1), input)", splice)
    usual = trained(text, make.minibatches(2))
    monkeypatch.setattr(natural_gradient, "_TOLERANCE", 0)
    np.testing.assert_allclose(trained(text, make.minibatches(2)), usual, atol=1e-4)
