"""Chunks that are waiting share a step, steps come from the cache, and no bit shows either."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from nnetkit.compiler.looped import stream_layout
from nnetkit.runtime.backends import make_backend
from nnetkit.runtime.streaming import compiling, long_steps
from nnetkit.runtime.streaming.stepper import Stepper
from nnetkit.runtime.streaming.stream import StreamNetwork, StreamState, step_streams
from nnetkit.runtime.streaming.utterances import stream_all
from nnetkit.runtime.utterance import UtteranceIo
from tests.support.networks import IVECTOR_DIM, frames, small_model


def network_of(name, chunk, step, share_steps=True, precision="fp32"):
    model = small_model(name)
    backend = make_backend(model.nnet, precision=precision)
    layout = stream_layout(model.nnet, chunk, step)
    return StreamNetwork.of_model(model, backend, layout, share_steps)


def outputs_of(network, lengths=(5, 47, 250)):
    utterances = [UtteranceIo("", frames(length)) for length in lengths]
    for each in utterances if network.dims[1] else ():
        each.ivectors, each.ivector_period = frames(len(each.features), dim=IVECTOR_DIM), 1
    return np.concatenate([each.output for each in stream_all(network, utterances)])


@pytest.fixture
def taken(monkeypatch):
    """The number of chunks in each long step that is run."""
    lengths, real = [], Stepper.long_step

    def long_step(self, chunks, *rest):
        lengths.append(chunks)
        return real(self, chunks, *rest)

    monkeypatch.setattr(Stepper, "long_step", long_step)
    return lengths


@pytest.mark.parametrize(
    ("name", "chunk", "step", "precision"),
    [
        ("tdnnf", 9, 3, "fp32"),
        ("tdnnf", 9, 3, "int8"),
        ("ivector", 9, 3, "fp32"),
        ("lstm", 3, 1, "fp32"),
        ("gru", 2, 1, "int8"),
        ("padded-cnn", 4, 1, "fp32"),
        ("attention", 5, 1, "fp32"),
        ("windowed-stats", 6, 3, "fp32"),
    ],
)
def test_long_steps_give_the_bits_of_single_chunks(taken, name, chunk, step, precision):
    expected = outputs_of(network_of(name, chunk, step, False, precision))
    assert not taken
    assert_array_equal(outputs_of(network_of(name, chunk, step, True, precision)), expected)
    assert 16 in taken


def test_a_long_step_leaves_the_state_of_single_chunks(taken):
    network, features = network_of("tdnnf", 6, 3), frames(170)
    at_once, in_pieces = StreamState(network), StreamState(network)
    for piece in np.split(features, range(6, 170, 6)):
        in_pieces.append(piece)
        step_streams([in_pieces], [False])
    assert not taken
    at_once.append(features)
    step_streams([at_once], [False])
    assert taken == [16, 4, 4]
    assert (at_once.chunks, at_once.first) == (in_pieces.chunks, in_pieces.first)
    assert_array_equal(at_once.state, in_pieces.state)


def test_a_long_step_that_would_round_differently_is_not_taken(taken, monkeypatch):
    def with_other_bypass(*arguments):
        plan = real(*arguments)
        primitives = [
            each._replace(bypass_scale=0.5) if getattr(each, "bypass", None) else each
            for each in plan.sections[0].primitives
        ]
        return replace(plan, sections=[replace(plan.sections[0], primitives=primitives)])

    real = long_steps.lower_segment
    monkeypatch.setenv("NNETKIT_CACHE", "off")
    monkeypatch.setattr(long_steps, "lower_segment", with_other_bypass)
    outputs_of(network_of("tdnnf", 9, 3))
    assert not taken


def test_with_a_warm_cache_no_loop_is_compiled(tmp_path, monkeypatch):
    monkeypatch.setenv("NNETKIT_CACHE", str(tmp_path))
    expected = outputs_of(network_of("tdnnf", 9, 3))
    monkeypatch.setattr(compiling, "compile_looped", lambda *_: pytest.fail("compiled"))
    assert_array_equal(outputs_of(network_of("tdnnf", 9, 3)), expected)
    with pytest.raises(pytest.fail.Exception):
        network_of("tdnnf", 12, 3)


def test_a_tdnnf_step_copies_nothing_but_its_state():
    plans = network_of("tdnnf", 9, 1).stepper.plans
    section = plans.plan(plans.segments.loop.start, 1).sections[0]
    kinds = Counter(type(each).__name__ for each in section.primitives)
    assert kinds == {"Scatter": 5, "Product": 6, "Softmax": 1, "Gather": 5}
