"""The native sums against every path written out, and derivatives against differences."""

import itertools
from functools import partial

import numpy as np
import pytest

from nnetkit.base.errors import NnetkitError
from nnetkit.train.egs.making import ctc_example
from nnetkit.train.egs.merging import merge
from nnetkit.train.egs.splitting import ContextOptions
from nnetkit.train.objectives.chain import ChainObjective, ChainOptions
from nnetkit.train.objectives.ctc import CtcObjective, ctc_graph
from nnetkit.train.objectives.graph_sums import Denominator, aligned_sum, sequence_sums
from nnetkit.train.runner import in_row_order
from tests.support import training as make

NNET = make.network(make.config())


def run(objective, minibatch, output):
    deriv = np.full_like(output, np.nan)
    rng = np.random.default_rng(0)
    score = objective.evaluate(minibatch, {"output": output}, {"output": deriv}, rng)["output"]
    return score, deriv


def check_derivative(objective, minibatch, output):
    direction = np.random.default_rng(1).normal(size=output.shape).astype("f4")
    up, down = (run(objective, minibatch, output + h * direction)[0] for h in (0.01, -0.01))
    slope = (up.total + up.penalty - down.total - down.penalty) / 0.02
    assert np.vdot(run(objective, minibatch, output)[1], direction) == pytest.approx(slope, 5e-3)


def ctc_minibatch(cases, frames):
    feats, context = np.zeros((frames, make.DIM), "f4"), ContextOptions()
    parts = [ctc_example(feats[:n], labels, make.CLASSES, context, frames) for labels, n in cases]
    return in_row_order(merge(parts))


def test_ctc_sums_all_paths_that_collapse_to_the_labels():
    cases = [([1, 2], 5), ([3, 3], 3), ([], 2), ([4], 4), ([1, 2, 1, 4, 3], 5)]
    output = np.random.default_rng(0).normal(size=(5, len(cases), make.CLASSES)).astype("f4")
    shares = np.exp(output) / np.exp(output).sum(2, keepdims=True)
    expected = 0.0
    for n, (labels, length) in enumerate(cases):
        paths = itertools.product(range(make.CLASSES), repeat=length)
        right = [p for p in paths if [k for k, _ in itertools.groupby(p) if k] == labels]
        expected += np.log(sum(shares[range(length), n, path].prod() for path in right))
    minibatch, output = ctc_minibatch(cases, 5), output.reshape(-1, make.CLASSES)
    score, deriv = run(CtcObjective(NNET), minibatch, output)
    assert (score.total, score.weight) == (pytest.approx(expected, 1e-5), 19)
    assert not deriv.reshape(5, len(cases), -1)[2:, 2].any()
    check_derivative(CtcObjective(NNET), minibatch, output)


def test_ctc_survives_a_long_utterance_that_the_model_calls_blank():
    labels = [1, 2, 3, 4] * 100
    output = np.zeros((3 * 1500, make.CLASSES), "f4")
    output[:, 0] = 20
    score, deriv = run(CtcObjective(NNET), ctc_minibatch([(labels, 1500)] * 3, 1500), output)
    assert -24000 < score.total < -18000
    assert deriv[:, 1:].sum() == pytest.approx(1200, 1e-3)


def test_ctc_refuses_labels_that_cannot_fit():
    with pytest.raises(NnetkitError, match="too few"):
        ctc_minibatch([([2, 2], 2)], 2)
    scores = np.zeros((2, make.CLASSES), "f4")
    assert sequence_sums([ctc_graph(np.array([2, 2]))], [2], scores, None) == -np.inf


def test_denominator_equals_a_product_of_matrices():
    rng, leak, sequences = np.random.default_rng(0), 0.1, 21
    graph = make.denominator_graph(rng)
    denominator, scores = Denominator(graph), rng.normal(0, 15, (7, sequences, make.CLASSES))
    expected = 0.0
    for n in range(sequences):
        alpha = denominator.initial * (1.0 + leak)
        for frame in scores[:, n].clip(-30, 30):
            moved = alpha[graph.sources] * np.exp(frame[graph.labels - 1] - graph.costs)
            alpha = np.bincount(graph.targets, moved)
            alpha += leak * alpha.sum() * denominator.initial
        expected += np.log(alpha.sum())
    scores = scores.reshape(-1, make.CLASSES).astype("f4")
    posteriors = np.empty_like(scores)
    assert denominator.sum(sequences, scores, posteriors, 1, leak) == pytest.approx(expected, 1e-6)
    np.testing.assert_allclose(posteriors.sum(1), 1, 1e-4)


@pytest.mark.parametrize("end_to_end", [False, True])
def test_chain_derivative(end_to_end):
    rng = np.random.default_rng(0)
    (minibatch,) = make.minibatches(1, 3, partial(make.chain_example, end_to_end=end_to_end))
    options = ChainOptions(0.1, leaky_hmm_coefficient=0.1, apply_deriv_weights=False)
    objective = ChainObjective(NNET, Denominator(make.denominator_graph(rng)), options)
    output = rng.normal(size=(3 * make.FRAMES, make.CLASSES)).astype("f4")
    check_derivative(objective, minibatch, output)


def test_graphs_that_do_not_fit_are_refused():
    rng = np.random.default_rng(0)
    graph = make.chain_example(rng).supervisions[0].graphs[0]
    with pytest.raises(NnetkitError, match="not a sorted graph of 7 frames"):
        aligned_sum(graph, 1, np.zeros((7, make.CLASSES), "f4"), None)
    with pytest.raises(NnetkitError, match="from 1 to 2"):
        Denominator(make.denominator_graph(rng)).sum(1, np.zeros((4, 2), "f4"), None)
    with pytest.raises(NnetkitError, match="no denominator graph"):
        Denominator(graph)
