import numpy as np
import pytest

from nnetkit import seq2seq as s2s
from tests.support.decoders import check_gradients, sequences
from tests.support.networks import nnet_from_config

TDNN = """
input-node name=input dim=3
component name=a type=AffineComponent input-dim=9 output-dim=4
component-node name=a component=a input=Append(Offset(input, -2), input, Offset(input, 1))
component name=t type=TanhComponent dim=4
component-node name=t component=t input=a
output-node name=output input=t
"""

LOOKING_AHEAD = """
input-node name=input dim=3
component name=a type=AffineComponent input-dim=5 output-dim=2
component-node name=a component=a input=Append(input, IfDefined(Offset(a, 1)))
output-node name=output input=a
"""


def numpy_lstm(weights, bias, rows, hidden, cell):
    outputs = []
    for row in rows:
        i, f, g, o = np.split(weights @ np.concatenate([row, hidden]) + bias, 4)
        cell = cell / (1 + np.exp(-f)) + np.tanh(g) / (1 + np.exp(-i))
        outputs.append(hidden := np.tanh(cell) / (1 + np.exp(-o)))
    return np.array(outputs), hidden, cell


@pytest.mark.parametrize("directions", [1, 2])
def test_a_stacked_lstm_from_given_states(directions):
    network, encoder = s2s.Network(), s2s.LSTMEncoder(2, 2, bidirectional=directions == 2)
    padded, lengths = np.array(sequences([5, 5, 5], 3)), [2, 5, 1]
    first = sequences([3, 3], 4 * directions, seed=1)
    memory, last = encoder.add_to_model(network, 5, padded, lengths, first)
    memory, *last = s2s.Session([memory, *last]).forward({})
    parameters = network.parameters()
    for sample, length in enumerate(lengths):
        x, ends = padded[sample, :length], []
        for layer in range(2):
            outputs = []
            for name, way in (("forward", 1), ("backward", -1))[:directions]:
                own = [parameters[f"encoder.{layer}.{name}", each] for each in ("weights", "bias")]
                states = [each[sample].reshape(-1, 2)[len(ends)] for each in first]
                output, *states = numpy_lstm(*own, x[::way], *states)
                outputs.append(output[::way])
                ends.append(states)
            x = np.hstack(outputs)
        np.testing.assert_allclose(memory[sample], x, atol=1e-5)
        np.testing.assert_allclose([each[sample] for each in last], np.hstack(ends), atol=1e-5)
    assert encoder.get_memory_states_size() == 2 * directions
    assert encoder.get_state_sizes() == [(2, 2 * directions)] * 2
    assert "num layers = 2" in encoder.get_info()


@pytest.mark.parametrize("training", [False, True])
def test_an_nnet_encoder_repeats_the_edges_and_subsamples(training):
    nnet, samples = nnet_from_config(TDNN), sequences([7, 1, 30], 3)
    encoder = s2s.NnetEncoder(nnet, subsampling=3)
    memory, states = encoder.add_to_model(s2s.Network(), None, samples)
    for x, result in zip(samples, s2s.Session([memory], training).forward({})[0], strict=True):
        frames = np.clip(np.arange(0, len(x), 3)[:, None] + [-2, 0, 1], 0, len(x) - 1)
        spliced = x[frames].reshape(-1, 9)
        wanted = np.tanh(spliced @ nnet.tensor("a", "weights").T + nnet.tensor("a", "bias"))
        np.testing.assert_allclose(result, wanted, atol=1e-5)
    assert (states, encoder.get_state_sizes(), encoder.get_memory_states_size()) == ([], [], 4)


def test_an_nnet_encoder_is_made_from_a_file(tmp_path):
    (tmp_path / "tdnn.config").write_text(TDNN)
    loaded, known = (
        s2s.NnetEncoder(each).add_to_model(s2s.Network(), None, sequences([5], 3))[0]
        for each in (tmp_path / "tdnn.config", nnet_from_config(TDNN))
    )
    np.testing.assert_array_equal(np.asarray(loaded), np.asarray(known))
    with pytest.raises(TypeError, match="the path of a model"):
        s2s.NnetEncoder(3)


def test_a_network_that_looks_ahead_does_not_depend_on_its_batch():
    x, samples = s2s.data("x", 3, sequence=True), sequences([9, 3, 21, 10], 3)
    encoder = s2s.NnetEncoder(nnet_from_config(LOOKING_AHEAD))
    session = s2s.Session([encoder.add_to_model(s2s.Network(), None, x)[0]])
    for sample, result in zip(samples, session.forward({x: samples})[0], strict=True):
        np.testing.assert_allclose(result, session.forward({x: [sample]})[0][0], 1e-5, 1e-6)


def test_gradients_through_both_encoders():
    network, x = s2s.Network(), s2s.data("x", 3, sequence=True)
    first = [s2s.data(name, 8) for name in ("hidden", "cell")]
    frames, _ = s2s.NnetEncoder(nnet_from_config(TDNN), 2).add_to_model(network, None, x)
    memory, last = s2s.LSTMEncoder(2, 2, True).add_to_model(network, None, frames, None, first)
    feed = {x: sequences([4, 9, 1], 3), **dict(zip(first, sequences([3, 3], 8)))}
    check_gradients(network, [memory, *last], feed, [x, *first])


def test_misuse():
    with pytest.raises(TypeError, match="abstract"):
        s2s.Encoder()
    network, encoder, samples = s2s.Network(), s2s.LSTMEncoder(2), sequences([3], 4)
    with pytest.raises(ValueError, match="3 steps, but the maximum is 2"):
        np.asarray(encoder.add_to_model(network, 2, samples)[0])
    with pytest.raises(ValueError, match="do not fit"):
        np.asarray(encoder.add_to_model(network, None, samples, [4])[0])
    with pytest.raises(ValueError, match="two states of dim 2"):
        encoder.add_to_model(network, None, samples, None, [np.zeros((1, 2))])
    with pytest.raises(ValueError, match="8 x 7 weights"):
        encoder.add_to_model(network, None, sequences([3], 5))
    with pytest.raises(ValueError, match="of dim 4"):
        s2s.NnetEncoder(nnet_from_config(TDNN)).add_to_model(network, None, samples)


def test_batch_norm_learns_its_statistics_with_no_call_of_its_own():
    config = """
    input-node name=input dim=3
    component name=norm type=BatchNormComponent dim=3
    component-node name=norm component=norm input=input
    output-node name=output input=norm
    """
    network, samples = s2s.Network(), [5 + 3 * each for each in sequences([8, 8], 3)]
    memory = network.subnetwork(samples, nnet_from_config(config), "front")
    session = s2s.Session([memory], training=True)
    (in_training,) = session.forward({})
    session.backward({memory: 1.0})
    network.changed()
    np.testing.assert_allclose(s2s.Session([memory]).forward({})[0], in_training, atol=1e-4)


def test_gradients_through_moved_rows():
    x = s2s.data("x", 2, sequence=True)
    backwards = s2s.reverse(x)
    outputs = [backwards * x, s2s.step_at(backwards, 0) * s2s.step_at(x, 1)]
    check_gradients(s2s.Network(), outputs, {x: sequences([2, 5, 3], 2)}, [x])


def test_moved_whole_numbers_are_exact_or_refused():
    assert np.asarray(s2s.reverse([[1, 2**24], [], [3]])).tolist() == [[2**24], [1], [3]]
    with pytest.raises(ValueError, match="beyond the limit"):
        np.asarray(s2s.reverse([[1, 2**24 + 1]]))
