import io
import random
import re
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from nnetkit.base import indexes as ix
from nnetkit.base.errors import NnetkitError
from nnetkit.fst.acceptor import Acceptor
from nnetkit.io.compressed import compress
from nnetkit.io.holders import INT_VECTOR, MATRIX, POSTERIOR
from nnetkit.io.tables import TableReader, TableWriter
from nnetkit.io.tokens import Reader, Writer
from nnetkit.nnet.loading import save_model
from nnetkit.nnet.model_file import StoredModel
from nnetkit.train.egs import formats
from nnetkit.train.egs.example import Example, timed_io
from nnetkit.train.egs.formats import CHAIN_EXAMPLE, EXAMPLE
from nnetkit.train.egs.merging import merge
from nnetkit.train.egs.sampling import shuffled, subset
from nnetkit.train.egs.sparse import SparseMatrix
from nnetkit.train.egs.splitting import SplitOptions, Splitter
from nnetkit.train.egs.values import dense, padded_rows
from nnetkit.train.objectives.chain import ChainObjective, ChainOptions
from nnetkit.train.objectives.frames import FrameObjective
from nnetkit.train.objectives.graph_sums import Denominator
from nnetkit.train.trainer import Trainer
from tests.support import training as make

KINDS = [make.example, make.chain_example, partial(make.chain_example, end_to_end=True)]


def write(name, holder, **values):
    with TableWriter(f"ark:{name}", holder) as writer:
        for key, value in values.items():
            writer.write(key, value)


def read(name):
    with TableReader(f"ark:{name}", EXAMPLE) as reader:
        return dict(reader)


def encoded(example, binary):
    stream = io.BytesIO()
    (CHAIN_EXAMPLE if example.supervisions else EXAMPLE).write(Writer(stream, binary), example)
    return stream.getvalue()


def decoded(data, binary, like):
    holder = CHAIN_EXAMPLE if like.supervisions else EXAMPLE
    return holder.read(Reader(io.BytesIO(data), binary, "the test"))


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_examples_survive_a_round_trip(kind, binary):
    (example,) = make.minibatches(1, 3, kind)
    again = decoded(encoded(example, binary), binary, example)
    assert encoded(again, False) == encoded(example, False)


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_damaged_examples_are_refused_or_trained_on(kind, binary):
    (example,), rng = make.minibatches(1, 2, kind), random.Random(0)
    nnet, data = make.network(make.config()), encoded(example, binary)
    chain = ChainObjective(
        nnet, Denominator(make.denominator_graph(np.random.default_rng(0))), ChainOptions()
    )
    trainer = Trainer(nnet, chain if example.supervisions else FrameObjective(nnet))
    for _ in range(200):
        damaged = bytearray(data)
        damaged[rng.randrange(len(data))] = rng.choice([*b"0179- \n", 0, 1, 127, 255])
        with suppress(NnetkitError):
            trainer.step(decoded(damaged, binary, example))
    assert 0 < trainer.steps < 200 and np.isfinite(make.parameters(nnet)).all()


@pytest.mark.parametrize("overlap", [0, 9])
def test_chunks_have_allowed_lengths_and_cover_the_utterance(overlap):
    options = SplitOptions(0, 0, 3, num_frames="30,20,12", num_frames_overlap=overlap)
    splitter = Splitter(options, random.Random(0))
    assert splitter.chunks(11) == []
    for frames in range(12, 400):
        chunks, weights = splitter.chunks(frames), np.zeros(-(-frames // 3))
        assert {chunk.length for chunk in chunks} <= {30, 21, 12}
        assert sum(chunk.length != 30 for chunk in chunks) <= 2
        for first, length, _, _, own in chunks:
            weights[first // 3 : (first + length) // 3] += own
        assert set(weights.round(5)) <= {0, 1} and (weights == 0).sum() <= 2


def test_subsampled_examples_take_one_label_for_each_output(tool):
    feats = np.arange(24, dtype="f4").reshape(12, 2)
    write("feats", MATRIX, a=feats, short=feats[:3], unlabelled=feats)
    write("post", POSTERIOR, a=[[(k, 1.0)] for k in (3, 1, 0, 2)], short=[[(0, 1.0)]])
    words = "--num-pdfs=4 --num-frames=6 --frame-subsampling-factor=3 --left-context=1"
    log = tool("nnet-get-egs", *words.split(), "--compress=false", "ark:feats", "ark:post", "ark:e")
    assert "'short'" in log.stderr and "'unlabelled'" in log.stderr
    (first, _), (second, labels) = (example.ios for example in read("e").values())
    np.testing.assert_equal(first.values, feats[[0, 0, 1, 2, 3, 4, 5]])
    np.testing.assert_equal(second.values, feats[5:])
    assert (ix.t_of(labels.indexes).tolist(), labels.values.labels.tolist()) == ([0, 3], [0, 2])


def test_ctc_examples_are_padded_so_that_they_merge(tool, error_of):
    feats = np.ones((9, 2), "f4")
    write("feats", MATRIX, a=feats, b=feats[:7], c=feats[:2])
    write("text", INT_VECTOR, a=[2, 1], b=[1], c=[1, 1])
    words = "--length-step=5", "ark:feats", "ark:text", "ark:e"
    assert "'c'" in tool("nnet-get-ctc-egs", "--num-classes=3", *words).stderr
    tool("nnet-merge-egs", "--minibatch-size=2", "ark:e", "ark:m")
    labels = read("m")["merged-0-2"].ios[1].values
    assert labels.labels.tolist() == [2, 1, *[0] * 7, 1, *[0] * 6] and labels.shape == (20, 3)
    assert "from 1 to 1" in error_of("nnet-get-ctc-egs", "--num-classes=2", *words)


@pytest.mark.parametrize("method", [2, 3, 5])
def test_rows_of_a_compressed_matrix_are_not_rounded_again(method):
    packed = compress(np.random.default_rng(0).normal(size=(20, 3)), method)
    rows = np.arange(-2, 10).clip(0)
    np.testing.assert_equal(dense(padded_rows(packed, -2, 12)), packed.to_dense()[rows])


def test_merging_names_what_it_leaves_out(tool, error_of):
    make.write_examples("ark:e", make.minibatches(7, 1))
    assert "'eg6'" in tool("nnet-merge-egs", "--minibatch-size=4,2", "ark:e", "ark:m").stderr
    assert list(read("m")) == ["merged-0-4", "merged-1-2"]
    assert "1:64" in error_of("nnet-merge-egs", "--minibatch-size=8", "ark:e", "ark:none")
    assert "'4:2'" in error_of("nnet-merge-egs", "--minibatch-size=4:2", "ark:e", "ark:none")
    assert not Path("none").exists()


@pytest.mark.parametrize(
    ("name", "kind"), [("nnet", make.example), ("nnet-chain", make.chain_example)]
)
def test_merging_keeps_every_example_by_default(tool, name, kind):
    make.write_examples("ark:e", make.minibatches(7, 1, kind))
    tool(f"{name}-merge-egs", "ark:e", "ark,scp:m,m.scp")
    assert Path("m.scp").read_text().split()[::2] == ["merged-0-7"]


def test_the_key_names_the_language_of_a_chain_example(tool):
    first, second, third = make.minibatches(3, 1, make.chain_example)
    write("e", CHAIN_EXAMPLE, **{"a?lang=en": first, "b?w=1&lang=ko": second, "c?lang=en": third})
    tool("nnet-chain-merge-egs", "--multilingual-eg", "ark:e", "ark:m")
    with TableReader("ark:m", CHAIN_EXAMPLE) as reader:
        names = {key: example.supervisions[0].name for key, example in reader}
    assert names == {"merged-0-1?lang=ko": "output-ko", "merged-1-2?lang=en": "output-en"}


def test_a_subset_may_be_empty_but_its_input_may_not(tool, error_of):
    make.write_examples("ark:e", make.minibatches(3, 1))
    tool("nnet-subset-egs", "--n=0", "ark:e", "ark:none")
    assert Path("none").read_bytes() == b""
    assert "it is empty" in error_of("nnet-subset-egs", "--n=0", "ark:none", "ark:out")


def test_a_random_frame_is_one_that_the_example_has(tool):
    write("feats", MATRIX, a=np.ones((90, 2), "f4"))
    write("post", POSTERIOR, a=[[(0, 1.0)]] * 30)
    words = "--num-pdfs=1 --num-frames=9 --frame-subsampling-factor=3 ark:feats ark:post ark:e"
    tool("nnet-get-egs", *words.split())
    tool("nnet-copy-egs", "--frame=random", "ark:e", "ark:single")
    times = [ix.t_of(example.ios[1].indexes).item() for example in read("single").values()]
    assert len(times) == 10 and set(times) == {0, 3, 6}


def test_a_negative_context_shortens_the_input(tool, error_of):
    feats = np.arange(4, dtype="f4").reshape(4, 1)
    write("feats", MATRIX, a=feats)
    write("post", POSTERIOR, a=[[(0, 1.0)]] * 4)
    words = "--num-pdfs=1", "--num-frames=4", "--compress=false", "ark:feats", "ark:post", "ark:e"
    tool("nnet-get-egs", "--left-context=-1", *words)
    np.testing.assert_equal(read("e")["a-0"].ios[0].values, feats[1:])
    assert "leaves nothing" in error_of("nnet-get-egs", "--left-context=-4", *words)


def with_epsilon_arcs(example):
    """The same paths, with each arc's cost moved to an epsilon arc before it."""
    (output,) = example.supervisions
    (graph,) = output.graphs
    arcs = []
    for number, (time, label, cost) in enumerate(zip(graph.sources, graph.labels, graph.costs)):
        middle = 3 * time + 1 + number % 2
        arcs += [(3 * time, middle, 0, cost), (middle, 3 * time + 3, label, 0)]
    last = 3 * make.FRAMES
    arcs.append((last, last + 1, 0, 0))
    graph = Acceptor.from_arcs(0, [np.inf] * (last + 1) + [0], *np.array(arcs).T)
    return example._replace(supervisions=(output._replace(graphs=(graph,)),))


@pytest.mark.parametrize("size", [1, 3])
def test_epsilon_arcs_are_kept_in_files_and_change_no_score(size):
    plain = make.minibatches(size, 1, make.chain_example)
    with_epsilons = [decoded(encoded(with_epsilon_arcs(each), True), True, each) for each in plain]
    assert all(each.supervisions[0].graphs[0].has_epsilons for each in with_epsilons)
    nnet, graph = make.network(make.config()), make.denominator_graph(np.random.default_rng(0))
    trainer = Trainer(nnet, ChainObjective(nnet, Denominator(graph), ChainOptions()))
    want, got = (
        trainer.evaluate([("eg", merge(each))]).scores["output"].total
        for each in (plain, with_epsilons)
    )
    assert got == pytest.approx(want, rel=1e-6)


def test_objectives_are_logged_where_kaldis_reports_look(tool):
    save_model(StoredModel(make.network(make.config())), "0.raw", True)
    make.write_examples("ark:e", make.minibatches(2))
    place = r"^LOG \(nnet3-compute-prob\S*:PrintTotalStats\(\):nnet-diagnostics.cc:\d+\) "
    log = tool("nnet-compute-prob", "0.raw", "ark:e").stderr
    found = re.findall(place + r"Overall (\S+) for 'output' is \S+ per frame", log, re.M)
    assert found == ["log-likelihood", "accuracy"]


def test_copying_weights_renames_and_repeats(tool):
    make.write_examples("ark:e", make.minibatches(1, 1))
    Path("w").write_text("eg0 0.5\n")
    Path("o").write_text("eg0 output-2\n")
    words = "--weights=ark:w --outputs=ark:o --keep-proportion=2 ark:e ark:a ark:b"
    tool("nnet-copy-egs", *words.split())
    for name in "ab":
        output = read(name)["eg0"].ios[1]
        assert output.name == "output-2" and set(output.values.weights) == {0.5}


def test_shuffling_and_sampling_hold_little_and_lose_nothing():
    source = iter(range(1000))
    stream = shuffled(source, 0, 10)
    assert next(stream) < 10 and next(source) == 11
    assert len(set(stream)) == 998
    picked = subset(range(1000), 100, 0)
    assert picked == sorted(set(picked)) and len(picked) == 100 and 400 < np.mean(picked) < 600


@pytest.mark.parametrize("method", [0, 2, 3, 5])
def test_the_native_reader_agrees_with_the_plain_one_on_any_bytes(method, monkeypatch):
    rng = np.random.default_rng(0)
    feats = rng.standard_normal((9, 2), np.float32)
    labels = SparseMatrix.from_rows(5, [[(1, 0.5), (4, 0.5)], [], [(0, 1.0)]])
    frames = timed_io("input", -200, compress(feats, method) if method else feats)
    good = encoded(Example((frames, timed_io("output", 0, labels))), True)
    assert formats._quick_plain(good, 0)[1] == len(good)
    cases = [good[:end] for end in range(len(good) + 1)]
    for at in range(len(good)):
        cases += [good[:at] + bytes([byte]) + good[at + 1 :] for byte in (0, 3, 127, 255)]

    def outcome(data):
        reader = Reader(io.BytesIO(data), True, "x")
        reader.peek(1)
        try:
            return encoded(EXAMPLE.read(reader), True), reader.offset
        except NnetkitError as error:
            return str(error)

    quick = list(map(outcome, cases))
    monkeypatch.setattr(formats, "_quick_plain", lambda *_: None)
    monkeypatch.setattr(formats, "_quick_io", lambda *_: None)
    assert quick == list(map(outcome, cases)) and quick[len(good)] == (good, len(good))
