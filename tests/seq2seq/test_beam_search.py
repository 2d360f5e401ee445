import itertools

import numpy as np
import pytest

from nnetkit import seq2seq as s2s
from nnetkit.runtime.steps._beam import best_continuations
from nnetkit.seq2seq.run.best_words import best_words
from tests.support.decoders import TinyModel, sequences

SOURCES = sequences([2, 7, 1, 5, 4, 9, 3, 3], 3)
END = TinyModel.END


def log_probs(session, model, source, targets):
    """Of each token of each target, from the training decoder."""
    (losses,) = session.forward(model.feed([source] * len(targets), targets))
    return [-each[:, 0] for each in losses]


def test_beam_one_is_greedy_search():
    model, lengths = TinyModel(seed=3), set()
    session = s2s.Session([model.loss])
    for source, (ids, score) in zip(
        SOURCES, model.search(SOURCES, beam_size=1, max_len=6), strict=True
    ):
        greedy = []
        while END not in greedy and len(greedy) < 6:
            options = log_probs(
                session, model, source, [[*greedy, word] for word in range(model.words)]
            )
            greedy.append(np.argmax([each[-1] for each in options]))
        assert ids == greedy
        assert score == pytest.approx(options[greedy[-1]].sum(), abs=1e-5)
        lengths.add(len(ids))
    assert len(lengths) > 1


@pytest.mark.parametrize(("penalty", "n_best"), [(0, 1), (0, 6), (1, 1), (0.7, 4)])
def test_a_wide_beam_is_exhaustive_search(penalty, n_best):
    model = TinyModel(words=3, seed=3)
    session = s2s.Session([model.loss])
    starts = [list(each) for n in range(4) for each in itertools.product([0, 2], repeat=n)]
    every = [[*start, word] for start in starts for word in range(3)]
    every = [each for each in every if each[-1] == END or len(each) == 4]
    found = model.search(SOURCES, beam_size=24, max_len=4, length_penalty=penalty, n_best=n_best)
    for number, source in enumerate(SOURCES):
        scored = zip(every, map(np.sum, log_probs(session, model, source, every)))
        best = sorted(scored, key=lambda each: -each[1] / len(each[0]) ** penalty)[:n_best]
        wanted = [(ids, pytest.approx(score, abs=1e-5)) for ids, score in best]
        assert found[number * n_best : (number + 1) * n_best] == wanted


def test_a_search_does_not_depend_on_its_batch():
    model, options = TinyModel(seed=3), {"beam_size": 3, "max_len": 7, "length_penalty": 1}
    for source, (ids, score) in zip(SOURCES, model.search(SOURCES, **options), strict=True):
        assert model.search([source], **options) == [(ids, pytest.approx(score, abs=1e-5))]


def test_a_search_sees_changed_weights():
    model = TinyModel(seed=3)
    decoder = model.beam_decoder(beam_size=3, max_len=5)
    decoder.decode()
    session = s2s.Session(decoder())
    _, before = session.forward({model.source: SOURCES})
    for values in model.network.parameters().values():
        values += 0.1
    model.network.changed()
    _, after = session.forward({model.source: SOURCES})
    fresh = [score for _, score in model.search(SOURCES, beam_size=3, max_len=5)]
    assert [each[-1, 0] for each in after] == fresh != [each[-1, 0] for each in before]


def test_one_word_for_each_ray_is_greedy_too():
    model = TinyModel(seed=3)
    narrow = model.search(SOURCES, beam_size=4, topk_size=1, max_len=6)
    assert (
        narrow == model.search(SOURCES, max_len=6) != model.search(SOURCES, beam_size=4, max_len=6)
    )


@pytest.mark.parametrize(("limits", "lengths"), [([[2.0], [0], [9]], [2, 0, 4]), (None, [0, 0, 0])])
def test_a_block_of_ones_own_with_an_early_stop(limits, lengths):
    model = TinyModel()
    decoder = model.beam_decoder(beam_size=2, max_len=4)
    with decoder.block():
        ids = decoder.read_array(np.ones((3, 1), np.int64), is_ids=True)
        scores = decoder.read_array(np.full((3, 1), -1.0), is_scores=True)
        count = decoder.read_array(np.full((3, 1), 0.5))
        decoder.early_stop(limits and count - np.array(limits))
        new_ids, new_scores = decoder.select(np.log([[0.1, 0.01, 0.6, 0.2, 0.09]]))
        for array, value in (ids, new_ids), (scores, new_scores), (count, count + [[1]]):  # noqa: RUF005
            decoder.update_array(array, value)
    ids, scores = s2s.Session(decoder()).forward({})
    assert [each[:, 0].tolist() for each in ids] == [[2] * length for length in lengths]
    np.testing.assert_allclose(
        scores[0][:, 0], -1 + np.log(0.6) * np.arange(1, lengths[0] + 1), 1e-6
    )


def test_misuse():
    model, zeros = TinyModel(), np.zeros((1, 1))
    decoder = model.beam_decoder()
    for call in (decoder.early_stop, lambda: decoder.read_array(zeros), lambda: decoder.state_cell):
        with pytest.raises(ValueError, match="only inside the block"):
            call()
    with pytest.raises(ValueError, match="after its block"):
        decoder()
    with decoder.block():
        with pytest.raises(ValueError, match="both the ids and the scores"):
            decoder.read_array(zeros, is_ids=True, is_scores=True)
        with pytest.raises(TypeError, match="must be a variable"):
            decoder.read_array([0])
        with pytest.raises(ValueError, match="a result of read_array"):
            decoder.update_array(zeros, zeros)
        with pytest.raises(TypeError, match="must be a variable"):
            decoder.update_array(decoder.read_array(zeros), 3)
    with pytest.raises(ValueError, match="call select"):
        decoder()
    with pytest.raises(ValueError, match="used once"):
        decoder.decode()
    with pytest.raises(ValueError, match="needs the trained layer 'output'"):
        model.beam_decoder(projection="output").decode()
    with pytest.raises(ValueError, match="n_best"):
        model.beam_decoder(beam_size=2, n_best=3)


@pytest.mark.parametrize(("size", "count"), [(7, 7), (512, 5), (1000, 40)])
def test_the_best_words_are_found(size, count):
    scores = np.random.default_rng(size).standard_normal((40, size))
    wanted = np.argsort(-scores, axis=1)[:, :count]
    columns, values = best_words(scores, count)
    assert columns.tolist() == wanted.tolist()
    assert values.tolist() == np.take_along_axis(scores, wanted, 1).tolist()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("size", "beam"), [(2, 5), (64, 1), (333, 5), (1000, 40)])
def test_the_best_continuations_are_those_of_a_stable_sort(dtype, size, beam):
    rng, samples = np.random.default_rng(size), np.array([0, 0, 0, 2, 3, 3])
    log_probs = rng.standard_normal((6, size + 3)).round(1).astype(dtype)[:, :size]  # with ties
    ray_scores = np.array([0, -0.5, -0.5, -1, -np.inf, -2])
    scores, rows, columns = best_continuations(log_probs, samples, ray_scores, beam)
    assert scores.shape == (4, beam)
    for sample in range(4):
        totals = np.where(samples == sample, ray_scores, -np.inf)[:, None] + log_probs
        wanted = np.argsort(-totals.ravel(), kind="stable")[:beam]
        assert scores[sample].tolist() == totals.ravel()[wanted].tolist()
        real = scores[sample] > -np.inf
        assert (rows * size + columns)[sample, real].tolist() == wanted[real].tolist()
    log_probs[5, -1] = np.nan
    assert best_continuations(log_probs, samples, ray_scores, beam) is None


@pytest.mark.parametrize("combination", [s2s.LOG_LIKELIHOODS, s2s.PROBABILITIES])
def test_the_policy_follows_sample_nmt(combination):
    held = np.log if combination == s2s.LOG_LIKELIHOODS else np.array
    dead, policy = combination.smaller_than_minimal, s2s.BeamSearchPolicy(9, combination, 3)
    policy.initialize(2, [5, 2])

    # An end token becomes the candidate, and all worse rays die.
    given = held([[0.5, 0.3, 0.2], [0.6, 0.3, 0.1]])
    parents, likelihoods = policy.process_timestep(2, given, [4, 9, 5, 1, 2, 3], [0, 1, 2] * 2)
    assert likelihoods.tolist() == [[given[0, 0], dead, dead], given[1].tolist()]
    assert policy.get_tail_with_no_work_remaining() == 2

    # The scan stops at what is no better than the candidate; the second sample is at its limit.
    given = held([[0.4, 0.3, 0.05], [0.25, 0.2, 0.1]])
    policy.process_timestep(2, given, [6, 7, 9, 8, 7, 6], [0, 1, 2, 4, 0, 6], parents, likelihoods)
    assert likelihoods.tolist() == [[given[0, 0], dead, dead], [dead] * 3]
    assert (parents.tolist(), policy.get_tail_with_no_work_remaining()) == ([[0] * 3] * 2, 1)
    ids, lengths = policy.read_generated_result(2, 3)
    assert (ids.tolist(), lengths.tolist()) == ([[9, 9, 9], [2, 8, 9]], [1, 2])

    policy.process_timestep(1, held([0.35, 0.32, 0.01]), [9, 2, 3], [0, 1, 2])
    ids, lengths = policy.read_generated_result(2, 2)
    assert (ids.tolist(), lengths.tolist()) == ([[4, 6], [2, 8]], [3, 2])
    assert policy.get_tail_with_no_work_remaining() == 0
    assert "beam = 3" in policy.get_info()
