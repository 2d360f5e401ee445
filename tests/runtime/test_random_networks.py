"""Every way of running a network agrees with one plain pass, on seeded random networks."""

import os
from itertools import count, islice

import numpy as np
import pytest
from numpy.testing import assert_allclose

from nnetkit import Model, NnetkitError
from nnetkit.compiler.looped import stream_layout
from nnetkit.nnet import model_file
from nnetkit.optimize.options import OptimizeOptions
from nnetkit.optimize.pipeline import optimize
from nnetkit.runtime.backends import make_backend
from nnetkit.runtime.streaming.compiling import compile_looped
from nnetkit.runtime.streaming.stream import StreamNetwork, stream_all
from nnetkit.runtime.utterance import UtteranceIo
from tests.support.networks import frames, one_pass
from tests.support.random_networks import network_of, random_case

HOW_MANY = int(os.environ.get("NNETKIT_RANDOM_NETWORKS", 8))
LENGTHS, IVECTOR = (1, 9, 43), np.float32([0.5, -1])


def fits_the_tools(seed):
    config = random_case(seed)[0]
    return "aux" not in config and ", 0, 1)" not in config


@pytest.fixture(params=sorted({114, *islice(filter(fits_the_tools, count()), HOW_MANY)}))
def case(request):
    """The network, its subsampling, and pairs of features and output."""
    config = random_case(request.param)[0].replace("output0", "output")
    nnet, step = network_of(config.replace("speaker", "ivector")), 1 + request.param % 3
    nnet.set_test_mode(True)
    features = [frames(n, dim=nnet.node_dim(nnet.node_index("input"))) for n in LENGTHS]
    try:
        return nnet, step, [(x, one_pass(nnet, x, step, IVECTOR)) for x in features]
    except NnetkitError as error:
        pytest.skip(f"Kaldi's edge padding does not suffice for it: {error}")


def assert_close(got, expected):
    assert_allclose(got, expected, atol=1e-4 * max(np.abs(expected).max(), 1))


def can_stream(nnet):
    try:
        layout = stream_layout(nnet, 1, 1)
    except NnetkitError as error:
        assert "cannot stream: node" in str(error)
        return None
    return "exactly" if layout.right == layout.required_right else "with an ending"


def test_calls_and_streams(case):
    nnet, step, pairs = case
    model, features = Model(model_file.Model(nnet), "fp32"), [x for x, _ in pairs]
    options = {"frame_subsampling_factor": step, "frames_per_chunk": 60}
    for got, (_, expected) in zip(model(features, ivectors=[IVECTOR] * 3, **options), pairs):
        assert_close(got, expected)
    stream = can_stream(nnet) and model.stream(2, frame_subsampling_factor=step)
    for x, expected in pairs if stream else ():
        stream.set_ivector(IVECTOR)
        assert_close(np.concatenate([stream.feed(x), stream.flush()]), expected)
    if can_stream(nnet) == "exactly":
        program = compile_looped(model_file.Model(nnet), stream_layout(nnet, 3, step))
        optimize(program.model.nnet, program.computation, OptimizeOptions())
        program.check()
        network = StreamNetwork.of_program(program, make_backend(nnet))
        done = stream_all(network, [UtteranceIo("", x, IVECTOR[None]) for x in features])
        for utterance, (_, expected) in zip(done, pairs):
            assert_close(utterance.output, expected)


def test_exports(case):
    onnxruntime = pytest.importorskip("onnxruntime", reason="needs ONNX Runtime")
    from nnetkit.export.exporting import export_onnx
    from nnetkit.export.verify import run_stream

    nnet, step, pairs = case
    for streaming in {False, can_stream(nnet) == "exactly"}:
        try:
            session = onnxruntime.InferenceSession(export_onnx(nnet, step, streaming, 0, False))
        except NnetkitError as error:
            pytest.skip(str(error))
        more = {each.name: IVECTOR[None] for each in session.get_inputs() if each.name == "ivector"}
        for x, expected in pairs:
            if streaming:
                assert_close(run_stream(session, np.split(x, range(4, len(x), 4)), more), expected)
            else:
                assert_close(session.run(None, {"input": x, **more})[0], expected)
