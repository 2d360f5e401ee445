"""Every way of running a network agrees with one plain pass, on seeded random networks."""

import os
from itertools import count, islice

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nnetkit import Model, NnetkitError
from nnetkit.compiler.looped import stream_layout
from nnetkit.computation.options import OptimizeOptions
from nnetkit.nnet import model_file
from nnetkit.optimize.pipeline import optimize
from nnetkit.runtime.backends import make_backend
from nnetkit.runtime.streaming.compiling import compile_looped
from nnetkit.runtime.streaming.stream import StreamNetwork
from nnetkit.runtime.streaming.utterances import stream_all
from nnetkit.runtime.utterance import UtteranceIo
from tests.support.networks import frames, one_pass
from tests.support.random_networks import network_of, random_case

HOW_MANY = int(os.environ.get("NNETKIT_RANDOM_NETWORKS", 8))
LENGTHS, IVECTOR = (1, 9, 43), np.float32([0.5, -1])


def fits_the_tools(seed):
    config = random_case(seed)[0]
    return "aux" not in config and ", 0, 1)" not in config


# Kaldi pads an utterance by the context that it measures in the middle of one, which these few
# networks outreach at the edges. Any other refusal is a failure.
OUTREACH_THEIR_PADDING = (60, 111, 115, 276)
OPTIONAL_LOOKAHEAD = (47, 90, 121)
_FIRST = islice(filter(fits_the_tools, count()), HOW_MANY)
SEEDS = sorted({114, *OPTIONAL_LOOKAHEAD, *_FIRST}.difference(OUTREACH_THEIR_PADDING))


def network_for(seed):
    config = random_case(seed)[0].replace("output0", "output")
    nnet = network_of(config.replace("speaker", "ivector"))
    nnet.set_test_mode(True)
    return nnet


def features_for(nnet):
    return [frames(n, dim=nnet.node_dim(nnet.node_index("input"))) for n in LENGTHS]


@pytest.fixture(params=SEEDS)
def case(request):
    """The network, its subsampling, and pairs of features and output."""
    nnet, step = network_for(request.param), 1 + request.param % 3
    return nnet, step, [(x, one_pass(nnet, x, step, IVECTOR)) for x in features_for(nnet)]


def assert_close(got, expected):
    assert_allclose(got, expected, atol=1e-4 * max(np.abs(expected).max(), 1))


def layout_of(nnet):
    """None for a network that cannot stream."""
    try:
        return stream_layout(nnet, 1, 1)
    except NnetkitError as error:
        assert "cannot stream: node" in str(error)
        return None


def test_the_seeds_cover_each_way_of_streaming():
    layouts = [layout_of(network_for(seed)) for seed in SEEDS]
    optional_lookahead = [each.right > each.required_right for each in layouts if each]
    assert None in layouts
    assert optional_lookahead.count(True) >= 2 and optional_lookahead.count(False) >= 2


def test_calls(case):
    nnet, step, pairs = case
    model, features = Model(model_file.StoredModel(nnet), "fp32"), [x for x, _ in pairs]
    options = {"frame_subsampling_factor": step, "frames_per_chunk": 60}
    together = model(features, ivectors=[IVECTOR] * 3, **options)
    for got, (x, expected) in zip(together, pairs, strict=True):
        assert_close(got, expected)
        assert_array_equal(got, model(x, ivectors=IVECTOR, **options))


def test_streams_and_looped_programs(case):
    nnet, step, pairs = case
    model = Model(model_file.StoredModel(nnet), "fp32")
    if not layout_of(nnet):
        with pytest.raises(NnetkitError, match="cannot stream"):
            model.stream(2, frame_subsampling_factor=step)
        return
    stream = model.stream(2, frame_subsampling_factor=step)
    for x, expected in pairs:
        stream.set_ivector(IVECTOR)
        assert_close(np.concatenate([stream.feed(x), stream.flush()]), expected)
    program = compile_looped(model_file.StoredModel(nnet), stream_layout(nnet, 3, step))
    optimize(program.model.nnet, program.computation, OptimizeOptions())
    program.check()
    network = StreamNetwork.of_program(program, make_backend(nnet))
    done = stream_all(network, [UtteranceIo("", x, IVECTOR[None]) for x, _ in pairs])
    for utterance, (_, expected) in zip(done, pairs, strict=True):
        assert_close(utterance.output, expected)


def test_exports(case):
    onnxruntime = pytest.importorskip("onnxruntime", reason="needs ONNX Runtime")
    from nnetkit.export.exporting import export_onnx
    from nnetkit.export.verify import run_stream

    def session_of(streaming, end_input=False):
        data = export_onnx(nnet, step, streaming, 0, False, end_input)
        session = onnxruntime.InferenceSession(data)
        names = [each.name for each in session.get_inputs()]
        return session, {"ivector": IVECTOR[None]} if "ivector" in names else {}

    nnet, step, pairs = case
    session, more = session_of(streaming=False)
    for x, expected in pairs:
        assert_close(session.run(None, {"input": x, **more})[0], expected)
    if layout := layout_of(nnet):
        session, more = session_of(True, end_input=layout.right > layout.required_right)
        for x, expected in pairs:
            assert_close(run_stream(session, np.split(x, range(4, len(x), 4)), more), expected)
