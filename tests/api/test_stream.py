import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nnetkit
from nnetkit.features.spectral import Mfcc, MfccOptions
from tests.support.networks import IVECTOR_DIM, frames, one_pass, small_model

DATA = Path(__file__).parent / "data"
STREAMABLE = (
    "tdnnf ivector lstm gru late-recurrence cnn padded-cnn attention windowed-stats framewise"
)
IVECTOR = frames(1, dim=IVECTOR_DIM)[0]


def in_pieces(stream, data, seed=0, longest=9):
    cuts = np.random.default_rng(seed).integers(0, longest, len(data)).cumsum()
    pieces = np.split(data, cuts[cuts < len(data)])
    return np.concatenate([*map(stream.feed, pieces), stream.flush()])


@pytest.mark.parametrize(("chunk", "step"), [(1, 1), (7, 1), (20, 1), (1, 3), (20, 3)])
@pytest.mark.parametrize("name", STREAMABLE.split())
def test_a_stream_equals_one_pass(model_file, name, chunk, step):
    stream = nnetkit.load(model_file(name)).stream(chunk, frame_subsampling_factor=step)
    ivector = IVECTOR if name == "ivector" else None
    for length in (1, 2, 7, 21, 40, 83):
        if ivector is not None:
            stream.set_ivector(ivector)
        expected = one_pass(small_model(name).nnet, frames(length), step, ivector)
        assert_allclose(in_pieces(stream, frames(length), length), expected, atol=1e-4)


@pytest.mark.parametrize("name", ["tdnnf", "lstm", "padded-cnn", "windowed-stats"])
def test_streams_join_and_leave_a_batch(model_file, name):
    model = nnetkit.load(model_file(name))
    lengths = dict(enumerate([70, 3, 41, 55, 0, 90, 66]))
    streams = {model.stream(6, frame_subsampling_factor=3): number for number in lengths}
    outputs = {number: [] for number in lengths}
    for now in range(0, 140, 5):
        at = {s: now - 5 * n for s, n in streams.items() if 0 <= now - 5 * n <= lengths[n]}
        data = {s: frames(lengths[streams[s]])[t : t + 5] for s, t in at.items()}
        ending = [s for s, t in at.items() if t + 5 > lengths[streams[s]]]
        for stream, output in nnetkit.feed_streams(data, flush=ending).items():
            outputs[streams[stream]].append(output)
    assert np.concatenate(outputs.pop(4)).shape == (0, 5)
    for number, pieces in outputs.items():
        expected = one_pass(small_model(name).nnet, frames(lengths[number]), 3)
        assert_allclose(np.concatenate(pieces), expected, atol=1e-4)


def test_outputs_come_as_soon_as_their_context_is_there(model_file):
    stream = nnetkit.load(model_file("tdnnf")).stream(4)  # its right context is 5
    assert [len(stream.feed(frames(1))) for _ in range(14)] == [0] * 8 + [4, 0, 0, 0, 4, 0]


@pytest.mark.parametrize("cut", [0, 2, 17, 50])
@pytest.mark.parametrize("name", ["tdnnf", "lstm", "padded-cnn"])
def test_a_restored_stream_goes_on_as_if_unbroken(model_file, name, cut):
    first, second = (nnetkit.load(model_file(name)).stream(4) for _ in "12")
    first.feed(frames(cut))
    second.feed(frames(9, seed=1))
    second.restore(first.save())
    assert_array_equal(in_pieces(second, frames(30)), in_pieces(first, frames(30)))


def test_a_reset_stream_equals_a_new_one(model_file):
    model = nnetkit.load(model_file("lstm"))
    used = model.stream(4)
    used.feed(frames(33, seed=1))
    used.reset()
    assert_array_equal(in_pieces(used, frames(30)), in_pieces(model.stream(4), frames(30)))


def test_the_frozen_state_of_version_1_restores():
    model = nnetkit.load(DATA / "lstm.raw")
    stream, features = model.stream(4), np.sin(np.arange(60 * 8)).reshape(60, 8)
    stream.restore((DATA / "stream-v1.state").read_bytes())  # saved after 41 frames
    rest = in_pieces(stream, features[41:])
    assert_allclose(rest, model(features, frames_per_chunk=60)[36:], atol=1e-4)


def test_a_wrong_or_damaged_state_is_refused(model_file):
    stream = nnetkit.load(model_file("lstm")).stream(4)
    stream.feed(frames(30))
    saved = stream.save()
    for data, message in [(saved[:-4], "damaged"), (saved[:40], "damaged"), (b"", "not a saved")]:
        with pytest.raises(nnetkit.NnetkitError, match=message):
            stream.restore(data)
    assert stream.save() == saved
    with pytest.raises(nnetkit.NnetkitError, match="another model"):
        nnetkit.load(model_file("tdnnf")).stream(4).restore(saved)


@pytest.mark.parametrize("snip", [True, False])
def test_samples_give_the_features_of_the_whole_recording(model_file, tmp_path, snip):
    (tmp_path / "mfcc.conf").write_text(f"--num-ceps=8\n--snip-edges={str(snip).lower()}\n")
    options = MfccOptions(num_ceps=8)
    options.frame.snip_edges = snip
    model, samples = nnetkit.load(model_file("tdnnf")), 1000 * frames(5037, dim=1)[:, 0]
    first, second = (model.stream(5, mfcc_config=tmp_path / "mfcc.conf") for _ in "12")
    start = first.feed(samples[:3001])
    second.restore(first.save())
    streamed = np.concatenate([start, in_pieces(second, samples[3001:], longest=300)])
    assert_allclose(streamed, model(Mfcc(options)(samples, 16000)), atol=1e-3)


@pytest.mark.parametrize(("name", "node"), [("blstm", "'back\\."), ("xvector", "'pool-pooling")])
def test_a_network_that_cannot_stream_is_refused_with_the_node(model_file, name, node):
    with pytest.raises(nnetkit.NnetkitError, match=f"cannot stream: node {node}"):
        nnetkit.load(model_file(name)).stream()


def test_bad_input_leaves_the_stream_as_it_was(model_file):
    stream = nnetkit.load(model_file("ivector")).stream(4)
    with pytest.raises(nnetkit.NnetkitError, match="set_ivector"):
        stream.feed(frames(3))
    stream.set_ivector(IVECTOR)
    before = stream.save()
    for data, message in [
        (frames(3, dim=7), "dimension 7"),
        (frames(3) * np.nan, "nan at row 0"),
        (np.zeros(100), "mfcc_config"),
    ]:
        with pytest.raises(nnetkit.NnetkitError, match=message):
            stream.feed(data)
    assert stream.save() == before


@pytest.mark.parametrize("name", ["lstm", "padded-cnn"])
def test_a_long_stream_holds_no_more_than_a_short_one(model_file, name):
    stream, piece = nnetkit.load(model_file(name)).stream(20), frames(50)
    for _ in range(20):
        stream.feed(piece)
    tracemalloc.start()
    for _ in range(200):
        stream.feed(piece)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 50 * piece.nbytes


def test_bytes_are_16_bit_samples(model_file, tmp_path):
    (tmp_path / "fbank.conf").write_text(f"--num-mel-bins={frames(1).shape[1]}\n")
    stream = nnetkit.load(model_file("tdnnf")).stream(fbank_config=tmp_path / "fbank.conf")
    samples = np.random.default_rng(0).integers(-3000, 3000, 8000).astype("<i2")
    data = samples.tobytes()
    expected = np.vstack([stream.feed(samples), stream.flush()])
    for given in (data, bytearray(data), memoryview(data), memoryview(samples)):
        assert_array_equal(np.vstack([stream.feed(given), stream.flush()]), expected)
    for wrong, cause in [
        (data[:-1], "no whole number"),
        (samples.view(np.uint8), "16-bit scale"),
        (b"OggS" + data, "Ogg audio"),
    ]:
        with pytest.raises(nnetkit.NnetkitError, match=cause):
            stream.feed(wrong)
