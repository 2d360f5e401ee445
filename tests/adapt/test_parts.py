"""The graphs, the shift of the features, the counting of errors and the choice of a model."""

import itertools

import numpy as np
import pytest

from nnetkit.adapt.feature_shift import Probe, shift_to_old_channel
from nnetkit.adapt.first_layer import inputs_normalized
from nnetkit.adapt.graphs import UnitBigram, random_walks
from nnetkit.adapt.held_out import SHARES, chosen_share, scored_tokens
from nnetkit.fst.reading import load_fst
from nnetkit.hmm.flat_start import chain_topology, monophone_tree
from nnetkit.hmm.tree import new_transition_model
from nnetkit.runtime.utterance import UtteranceIo
from tests.support import toy_recognizer as toy
from tests.support.networks import nnet_from_config

# Phone p has the self-loop 2p - 1 with the label 2p, and the unit 2p with the label 2p - 1.
TOPOLOGY = chain_topology([1, 2, 3])
MODEL = new_transition_model(monophone_tree(TOPOLOGY, [[1], [2], [3]]), TOPOLOGY)


def paths(graph, frames, starts):
    """The sequences of so many labels that lead to a final state."""
    arcs = list(zip(graph.sources.tolist(), graph.targets.tolist(), graph.labels.tolist()))
    ends = {(state, ()) for state in starts}
    for _ in range(frames):
        ends = {
            (target, (*labels, label))
            for (state, labels), (source, target, label) in itertools.product(ends, arcs)
            if source == state
        }
    return {labels for state, labels in ends if graph.final_costs[state] < np.inf}


def test_the_numerator_keeps_the_phones_and_frees_their_times():
    alignment = np.array([2, 1, 1, 1, 4, 3, 3, 3, 6, 5, 5, 5])
    bigram = UnitBigram(MODEL, [alignment], [alignment])
    numerator = paths(bigram.numerator(alignment, 2, 6), 4, [0])
    after_the_first_frame = [(3, 4, 4), (2, 3, 4), (2, 2, 3)]
    assert numerator == {(first, *rest) for first in (1, 2) for rest in after_the_first_frame}
    denominator = bigram.denominator()
    assert numerator < paths(denominator, 4, range(denominator.num_states))


@pytest.mark.parametrize("kind", ["vector", "const"])
def test_the_denominator_has_the_phones_of_the_graph_that_the_audio_lacks(tmp_path, kind):
    # Label 7 is for disambiguation, and state 3 is a dead end.
    text = "0 1 2 0\n1 1 1 0\n1 2 6 0\n2 2 5 0\n2 0 7 0\n2 3 0 0\n3\n"
    toy.write_graph(tmp_path / "g.fst", kind, text)
    walks = random_walks(load_fst(str(tmp_path / "g.fst")), MODEL, np.random.default_rng(0))
    assert set(np.concatenate(walks).tolist()) == {1, 2, 5, 6}
    graph = UnitBigram(MODEL, [np.array([2, 1, 4, 3])], walks).denominator()
    pairs = paths(graph, 2, range(graph.num_states))
    assert {(1, 3), (1, 5), (5, 6), (6, 1)} <= pairs and (3, 5) not in pairs
    np.testing.assert_allclose(np.bincount(graph.sources, np.exp(-graph.costs)), 1, rtol=1e-6)


@pytest.mark.parametrize("kind", ["BatchNormComponent", "RectifiedLinearComponent"])
def test_a_channel_is_found_from_the_mean_that_the_network_stores(kind):
    nnet = nnet_from_config(
        f"""input-node name=input dim=3
        component name=a type=AffineComponent input-dim=3 output-dim=12
        component name=b type={kind} dim=12
        component-node name=b component=b input=a
        component-node name=a component=a input=input
        output-node name=output input=b"""
    )
    nnet.set_test_mode(True)
    old = np.random.default_rng(0).normal(1, [1, 2, 3], (8, 1500, 3)).astype(np.float32)
    channel = np.float32([4, -3, 0])
    utterances = [UtteranceIo("", each + channel) for each in old]
    assert not shift_to_old_channel(nnet, utterances).any()

    affine, keeper = nnet.components
    hidden = old.reshape(-1, 3) @ affine.weights.T + affine.bias
    keeper.count = len(hidden)
    if kind == "BatchNormComponent":
        keeper.stats_sum, keeper.stats_sumsq = hidden.sum(0), np.square(hidden).sum(0)
    else:
        keeper.value_sum = hidden.clip(0).sum(0)
    np.testing.assert_allclose(shift_to_old_channel(nnet, utterances), -channel, atol=0.3)


@pytest.mark.parametrize("distance", [0, 50])
def test_the_normalization_of_the_first_layer_is_merged_into_it(distance):
    nnet = nnet_from_config(
        """input-node name=input dim=3
        component name=a type=AffineComponent input-dim=6 output-dim=4
        component-node name=a component=a input=Append(input, Offset(input, 1))
        output-node name=output input=a"""
    )
    old = np.random.default_rng(0).normal(60, [20, 5, 3], (900, 3)).astype(np.float32)
    shift, nodes = np.float32([0, distance, 0]), list(nnet.nodes)
    utterances = [UtteranceIo("", old - shift)]

    def in_both_channels():
        probe = Probe(nnet, "output", utterances)
        return np.array([probe.values(shift), probe.values(0 * shift)])

    before = in_both_channels()
    with inputs_normalized(nnet, utterances, shift):
        during = in_both_channels()
    assert nnet.nodes == nodes and nnet.component_names == ["a"]
    np.testing.assert_allclose(in_both_channels(), during, atol=1e-2)
    np.testing.assert_allclose(during[0].mean(0), before[0].mean(0), atol=1e-2)
    if distance:
        gap_before, gap = (np.linalg.norm(old - new) for old, new in (before, during))
        assert gap < gap_before / 3
    else:
        np.testing.assert_allclose(during, before, atol=1e-2)


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("Twenty-one, [noise] - O'CLOCK! <UNK> !SIL", "twenty one oclock"),
        ("저는 15년 TED를", "저 는 15 년 ted 를"),
    ],
)
def test_errors_are_counted_in_what_is_spoken(text, tokens):
    assert scored_tokens(text.split()) == tokens.split()


@pytest.mark.parametrize(
    ("before", "from_smallest_share", "expected"),
    [
        (50, (40, 20, 14, 10), 0.75),  # the least change that keeps nine tenths of the gain
        (50, (40, 20, 15, 10), 1),
        (4, (1, 1, 2, 1), 0.75),  # too few errors to go by
        (15, (9, 4, 5, 4), 0.75),
        (15, (14, 12, 8, 2), 1),
        (4, (4, 3, 4, 5), 0.5),
        (0, (0, 0, 0, 0), 0.5),
        (4, (5, 5, 4, 4), 0),
        (4, (5, 5, 6, 7), 0),
        (120, (110, 100, 95, 90), 0),  # as when the transcripts are those of other audio
    ],
)
def test_the_choice_of_a_model(before, from_smallest_share, expected):
    errors = dict(zip(sorted(SHARES), from_smallest_share))
    assert chosen_share(before, errors, size=100) == expected
