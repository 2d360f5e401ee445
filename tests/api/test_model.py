from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nnetkit
from tests.support.networks import IVECTOR_DIM, frames, one_pass, plainly, small_model, xconfig


def test_an_array_gives_an_array_and_a_list_a_list(model_file):
    model, nnet = nnetkit.load(model_file("tdnnf")), small_model("tdnnf").nnet
    assert_allclose(model(frames(9)), one_pass(nnet, frames(9)), atol=1e-4)
    short, empty, long = model([frames(1), frames(0), frames(70)], frame_subsampling_factor=3)
    assert_allclose(short, one_pass(nnet, frames(1), 3), atol=1e-4)
    assert_allclose(long, one_pass(nnet, frames(70), 3), atol=1e-4)
    assert empty.shape == (0, 5)
    assert model([]) == []


def test_each_utterance_gets_its_own_ivector(model_file):
    features, ivectors = [frames(20), frames(31)], frames(2, dim=IVECTOR_DIM)
    outputs = nnetkit.load(model_file("ivector"))(features, ivectors=ivectors)
    for output, each, ivector in zip(outputs, features, ivectors, strict=True):
        assert_allclose(output, one_pass(small_model("ivector").nnet, each, 1, ivector), atol=1e-4)


def test_any_node_can_be_read(model_file):
    model = nnetkit.load(model_file("framewise"))
    weights = model.get_weights()
    expected = frames(6) @ weights["a.affine.weights"].T + weights["a.affine.bias"]
    assert model.nodes["a.affine"] == 16
    assert_allclose(model(frames(6), node="a.affine"), expected, atol=1e-5)
    with pytest.raises(nnetkit.NnetkitError, match=r"did you mean 'a\.affine'"):
        model(frames(6), node="a.afine")


def test_a_count_that_is_no_integer_is_refused(model_file):
    model, x = nnetkit.load(model_file("framewise")), frames(4)
    for call in (
        lambda: model(x, frames_per_chunk=2.5),
        lambda: model.embed(x, chunk_size=2.5),
        lambda: model.stream(2.5),
    ):
        with pytest.raises(nnetkit.NnetkitError, match=r"must be integers, not 2\.5"):
            call()


def test_an_embedding_is_one_vector(model_file):
    model = nnetkit.load(model_file("xvector"))
    expected = plainly(small_model("xvector").nnet, range(130), range(1), frames(130))[0]
    assert_allclose(model.embed(frames(130)), expected, atol=1e-4)
    assert [each.shape for each in model.embed([frames(130)] * 2, node="c.affine")] == [(10,)] * 2


def test_new_weights_are_used_and_saved(model_file, tmp_path):
    model = nnetkit.load(model_file("framewise"))
    model(frames(4))
    model.set_weights({"a.affine.weights": np.zeros((16, 8)), "a.affine.bias": np.arange(16)})
    model.save(tmp_path / "new.raw")
    for each in (model, nnetkit.load(tmp_path / "new.raw")):
        assert_array_equal(each(frames(4), node="a.relu"), [np.arange(16)] * 4)


def test_bad_weights_change_nothing(model_file):
    model = nnetkit.load(model_file("framewise"))
    with pytest.raises(nnetkit.NnetkitError, match=r"shape \(3,\), not \(5,\)"):
        model.set_weights({"a.affine.bias": np.zeros(16), "output.affine.bias": np.zeros(3)})
    assert model.get_weights()["a.affine.bias"].any()


def test_running_does_not_put_the_saved_model_in_test_mode(tmp_path):
    (tmp_path / "net.xconfig").write_text(xconfig("tdnnf"))
    model = nnetkit.load(tmp_path / "net.xconfig")
    model(frames(4))
    model.save(tmp_path / "net.txt", binary=False)
    assert "<TestMode> F" in (tmp_path / "net.txt").read_text()


@pytest.mark.parametrize("name", ["tdnnf", "lstm"])
def test_one_model_serves_several_threads(model_file, name):
    features = [frames(length) for length in range(5, 200, 7)]
    expected = list(map(nnetkit.load(model_file(name)), features))
    with ThreadPoolExecutor(4) as pool:
        for got, wanted in zip(
            pool.map(nnetkit.load(model_file(name)), features), expected, strict=True
        ):
            assert_array_equal(got, wanted)


@pytest.mark.parametrize(
    ("features", "message"),
    [(np.zeros(8), "frames x dimension"), (frames(3, dim=9), "dimension 9"), ("a", "real numbers")],
)
def test_bad_features_raise(model_file, features, message):
    with pytest.raises(nnetkit.NnetkitError, match=message):
        nnetkit.load(model_file("tdnnf"))(features)


def test_commands_run_only_when_allowed(model_file):
    command = f"cat {model_file('tdnnf')} |"
    with pytest.raises(nnetkit.NnetkitError, match="command"):
        nnetkit.load(command)
    assert nnetkit.load(command, allow_commands=True).nodes["input"] == 8
