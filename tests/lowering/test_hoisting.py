"""A recurrence's input product leaves the time steps, and serves both chunks that hold a frame."""

from functools import cache

import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nnetkit.compiler.requests import frames_request
from nnetkit.plan.checker import check_plan
from nnetkit.plan.primitives import Product
from nnetkit.runtime import inference
from nnetkit.runtime.backends import make_backend
from nnetkit.runtime.inference import ChunkOptions, Inference
from nnetkit.runtime.planner import CompileOptions, Planner
from nnetkit.runtime.utterance import UtteranceIo
from nnetkit.xconfig.expand import expand_xconfig
from tests.support.networks import IVECTOR_DIM, frames, nnet_from_config, plainly

LAYERS = {
    "lstm": """relu-layer name=a dim=48 input=Append(-1,0,ReplaceIndex(ivector,t,0))
        relu-layer name=b dim=48 input=Append(-1,0,1)
        fast-lstm-layer name=c cell-dim=8 delay=-3
        fast-lstm-layer name=d cell-dim=8 delay=-3""",
    "blstm": """relu-layer name=a dim=8 input=Append(-1,0,1,ReplaceIndex(ivector,t,0))
        fast-lstm-layer name=forth cell-dim=8 delay=-3
        fast-lstm-layer name=back cell-dim=8 delay=3 input=a
        relu-layer name=b dim=8 input=Append(forth,back)""",
}


@cache
def network(name):
    inputs = f"input name=ivector dim={IVECTOR_DIM}\ninput name=input dim=8"
    text = f"{inputs}\n{LAYERS[name]}\noutput-layer name=output dim=5 param-stddev=0.5\n"
    nnet = nnet_from_config(expand_xconfig(text, name, None).final)
    nnet.set_test_mode(True)
    return nnet


def input_product_rows(name, chunk_frames):
    """For each LSTM, in a plan of 4 sequences with 4 outputs each, and context for 2 more steps."""
    nnet = network(name)
    request = frames_request(nnet, range(-8, 17 if name == "blstm" else 11), range(0, 12, 3), 4)
    plan = Planner(nnet, CompileOptions()).plan(request, 3, chunk_frames=chunk_frames)
    check_plan(plan)
    section, rows = plan.sections[0], {}
    for label, each in zip(section.labels, section.primitives):
        if label.endswith(".W_all") and type(each) is Product and not each.bypass:
            rows.setdefault(label.removesuffix(".W_all"), []).append(each.out.rows)
    return rows


def test_each_recurrence_has_one_input_product():
    assert input_product_rows("lstm", 0) == {"c": [24], "d": [24]}
    assert input_product_rows("blstm", 0) == {"forth": [24], "back": [24]}


def test_a_frame_in_two_chunks_is_multiplied_once_unless_a_recurrence_leads_to_it():
    rows = input_product_rows("lstm", 12)
    assert (sum(rows["c"]), sum(rows["d"])) == (4 * 4 + 2, 24)


def computed(name, options, lengths):
    nnet = network(name)
    utterances = [
        UtteranceIo("", frames(length), frames(1, length, IVECTOR_DIM)) for length in lengths
    ]
    runner = Inference(nnet, make_backend(nnet), options, CompileOptions())
    return list(runner.compute(utterances))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("lstm", ChunkOptions(3, 12, 6)),
        ("lstm", ChunkOptions(3, 12, 6, extra_left_context_initial=0)),
        ("lstm", ChunkOptions(3, 12, 6, 3, extra_right_context_final=0)),
        ("lstm", ChunkOptions(3, 9, 3)),
        ("blstm", ChunkOptions(3, 12, 3, 3)),
        ("blstm", ChunkOptions(3, 12, 3, 3, 0, 0)),
    ],
)
def test_sharing_the_overlap_changes_no_bit(monkeypatch, name, options):
    lengths = [12, 1, 24, 13, 35, 36, 4, 7, 10, 61, 23, 48]
    monkeypatch.setattr(inference, "_RECURRENT_SEQUENCES", 4)
    answers, real = [], Inference._can_share_overlap
    monkeypatch.setattr(
        Inference, "_can_share_overlap", lambda *given: answers.append(real(*given)) or answers[-1]
    )
    shared = computed(name, options, lengths)
    assert answers == [True]
    monkeypatch.setattr(Inference, "_can_share_overlap", lambda *_: False)
    for got, expected in zip(shared, computed(name, options, lengths), strict=True):
        assert_array_equal(got.output, expected.output)


def test_a_chunk_equals_the_plain_computation():
    (done,) = computed("lstm", ChunkOptions(3, 12, 6), [40])
    chunk = range(12 - 8, 23), range(12, 24, 3)
    expected = plainly(network("lstm"), *chunk, done.features, done.ivectors[0])
    assert_allclose(done.output[4:8], expected, atol=1e-5)


def test_chunks_whose_pairs_differ_share_nothing():
    """With every frame wanted, pairs repeat after two."""
    nnet = network("lstm")
    for chunk, shares in ((12, True), (11, False)):
        runner = Inference(nnet, make_backend(nnet), ChunkOptions(1, chunk, 4), CompileOptions())
        assert runner._chunker(False)._share_overlap == shares
        assert not runner._chunker(True)._share_overlap
