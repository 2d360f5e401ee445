"""An utterance's output has the same bits whatever is computed with it, before it or after it."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nnetkit import Model, feed_streams
from nnetkit.backends.cpu.backend import available_isas
from nnetkit.compiler.compile import compile_computation
from nnetkit.compiler.requests import chunk_request
from nnetkit.computation.program import Program
from nnetkit.nnet import model_file
from nnetkit.runtime import inference
from nnetkit.runtime.backends import make_backend
from nnetkit.runtime.batching import short_utterances
from nnetkit.runtime.inference import ChunkOptions, Inference
from nnetkit.runtime.planner import CompileOptions
from nnetkit.runtime.program_runner import ProgramRunner
from nnetkit.runtime.utterance import UtteranceIo
from nnetkit.runtime.xvectors import XvectorExtractor, XvectorOptions
from nnetkit.xconfig.expand import expand_xconfig
from tests.support.networks import IVECTOR_DIM, frames, nnet_from_config, one_pass

# All are wide enough for Winograd's pairs.
_CONV = "height-in=4 height-out=4 num-filters-out=20 time-offsets=-1,0,1 height-offsets=-1,0,1"
_TDNNF = "dim=64 bottleneck-dim=48"
LAYERS = {
    "tdnnf": f"""relu-batchnorm-layer name=a dim=64 input=Append(-1,0,1)
        tdnnf-layer name=b {_TDNNF} time-stride=1
        tdnnf-layer name=c {_TDNNF} time-stride=1
        tdnnf-layer name=d {_TDNNF} time-stride=3""",
    "tdnn": """relu-renorm-layer name=a dim=50
        relu-renorm-layer name=b dim=50 input=Append(-2,0,2)
        relu-layer name=c dim=50 input=Append(1,0)
        relu-layer name=d dim=50 input=Append(-3,0,3)""",
    "ivector": f"""relu-layer name=a dim=64 input=Append(-1,0,1,ReplaceIndex(ivector,t,0))
        relu-layer name=b dim=64 input=Append(-1,0,1,ReplaceIndex(ivector,t,0))
        tdnnf-layer name=c {_TDNNF} time-stride=1""",
    "cnn": f"""relu-layer name=a dim=80
        conv-relu-batchnorm-layer name=b {_CONV}
        conv-relu-layer name=c {_CONV}""",
    "lstm": """relu-layer name=a dim=48
        relu-layer name=b dim=48 input=Append(-1,0,1)
        fast-lstm-layer name=c cell-dim=48 delay=-3
        relu-layer name=d dim=48 input=Append(-3,0,3)""",
    "blstm": """fast-lstm-layer name=a cell-dim=48 delay=1
        relu-layer name=b dim=48 input=Append(-1,0)""",
    "xvector": """relu-layer name=a dim=48
        relu-batchnorm-layer name=b dim=48 input=Append(-2,0,2)
        relu-layer name=c dim=50 input=Append(-3,0,3)
        stats-layer name=pool config=mean+stddev(0:1:1:10000)
        relu-layer name=d dim=10""",
}
LENGTHS = [1, 2, 3, 14, 15, 13, 14, 16, 15, 1, 40, 101, 14, 333, 2, 77, 15, 14]


@cache
def network(name):
    ivector = f"input name=ivector dim={IVECTOR_DIM}\n" * (name == "ivector")
    output = "output-layer name=output dim=20 param-stddev=0.2 include-log-softmax=false"
    text = f"{ivector}input name=input dim=8\n{LAYERS[name]}\n{output}\n"
    nnet = nnet_from_config(expand_xconfig(text, name, None).final)
    for component in nnet.components:
        if component.type_name == "BatchNormComponent":
            component.count, component.stats_sum = 1.0, np.full(component.block_dim, 0.3)
            component.stats_sumsq = np.full(component.block_dim, 1.7)
    nnet.set_test_mode(True)
    return nnet


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    """So that utterances are cut in many places, and short ones soon run side by side."""
    monkeypatch.setattr(inference, "FRAMES_PER_BATCH", 100)
    monkeypatch.setattr(short_utterances, "_WORK_WORTH_COMPILING", 0)


def utterance(name, number, ivector_period=0):
    features, ivectors = frames(LENGTHS[number], number), None
    if name == "ivector":
        rows = -(-len(features) // ivector_period) if ivector_period else 1
        ivectors = frames(rows, number, IVECTOR_DIM)
    return UtteranceIo(str(number), features, ivectors, ivector_period)


def assert_same_in_any_company(compute, name, ivector_period=0):
    """`compute(utterances, threads)` gives outputs by key. Returns those of utterances alone."""

    def run(order, threads=1):
        made = [None if n is None else utterance(name, n, ivector_period) for n in order]
        return compute(made, threads)

    numbers, random = list(range(len(LENGTHS))), np.random.default_rng(0)
    alone = run([each for number in numbers for each in (number, None)])
    assert all(np.unique(output).size > 10 for output in alone.values())
    with_pauses = random.permutation(np.array([*numbers, None, None, None])).tolist()
    for together in (run(numbers), run(numbers[::-1], threads=3), run(with_pauses)):
        assert together.keys() == alone.keys()
        for key, output in alone.items():
            assert_array_equal(together[key], output, f"utterance {key}")
    return alone


def inference_of(name, step, precision="fp32", online_ivectors=False):
    nnet, options = network(name), ChunkOptions(step, 30, extra_left_context=4)
    made = Inference(nnet, make_backend(nnet, precision=precision), options, CompileOptions())
    return lambda given, threads: {
        each.key: each.output for each in made.compute(given, online_ivectors, threads)
    }


@pytest.mark.parametrize("step", [1, 2, 3])
@pytest.mark.parametrize("name", ["tdnnf", "tdnn", "ivector", "cnn"])
def test_joined_and_short_utterances(name, step):
    for key, output in assert_same_in_any_company(inference_of(name, step), name).items():
        given = utterance(name, int(key))
        expected = one_pass(network(name), given.features, step, given.ivector_at(0))
        assert_allclose(output, expected, atol=1e-4)


@pytest.mark.parametrize("step", [1, 3])
@pytest.mark.parametrize("name", ["lstm", "blstm", "ivector"])
def test_batched_chunks(name, step):
    assert_same_in_any_company(inference_of(name, step, online_ivectors=True), name, 10)


@pytest.mark.parametrize("precision", ["bf16", "int8"])
@pytest.mark.parametrize("name", ["tdnnf", "lstm"])
def test_lower_precision(name, precision):
    assert_same_in_any_company(inference_of(name, 3, precision), name)


@pytest.mark.parametrize("isa", available_isas())
def test_each_instruction_set(isa, monkeypatch):
    monkeypatch.setenv("NNETKIT_ISA", isa)
    assert_same_in_any_company(inference_of("tdnnf", 3), "tdnnf")


def test_xvectors():
    nnet, options = network("xvector"), XvectorOptions(chunk_size=200, min_chunk_size=14)
    extractor = XvectorExtractor(nnet, make_backend(nnet), options, CompileOptions())
    assert_same_in_any_company(lambda *given: dict(extractor.compute(*given)), "xvector")


@pytest.mark.parametrize(
    ("name", "chunk", "sequences"),
    [("tdnnf", 60, 1), ("tdnnf", 50, 1), ("tdnnf", 101, 1), ("tdnnf", 20, 4), ("blstm", 20, 4)],
)
def test_programs(name, chunk, sequences):
    nnet = network(name)
    request = chunk_request(nnet, chunk, sequences)
    program = Program(model_file.StoredModel(nnet), request, compile_computation(nnet, request), 1)
    runner = ProgramRunner(program, make_backend(nnet))
    assert_same_in_any_company(
        lambda *given: {each.key: each.output for each in runner.compute(*given)}, name
    )


@pytest.mark.parametrize(
    ("name", "chunk", "precision"),
    [("tdnnf", 21, "fp32"), ("tdnnf", 60, "fp32"), ("lstm", 21, "fp32"), ("lstm", 21, "int8")],
)
def test_batched_streams(name, chunk, precision):
    model = Model(model_file.StoredModel(network(name)), precision)
    streams = [model.stream(chunk, frame_subsampling_factor=3) for _ in range(12)]
    data = {stream: frames(100 + 17 * n, n) for n, stream in enumerate(streams)}
    together = feed_streams(data, flush=streams)
    for stream, features in data.items():
        alone = [stream.feed(features[:31]), stream.feed(features[31:]), stream.flush()]
        assert_array_equal(together[stream], np.concatenate(alone))


@pytest.mark.parametrize("name", sorted(LAYERS.keys() - {"xvector"}))
def test_these_networks_do_run_in_pairs(name, monkeypatch):
    def output():
        return inference_of(name, 1)([utterance(name, LENGTHS.index(101))], 1).popitem()[1]

    paired = output()
    monkeypatch.setenv("NNETKIT_PAIR_ROWS", "off")
    assert (paired != output()).any(axis=1).all()
