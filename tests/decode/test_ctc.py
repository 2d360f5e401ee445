import itertools
from collections import Counter

import numpy as np
import pytest

from nnetkit.decode.ctc import PrefixSearch, Units, beam_search, best_path


def test_the_best_path_merges_repeats_and_drops_blanks():
    assert best_path(np.eye(3, dtype=np.float32)[[1, 1, 0, 1, 2, 2, 0]]) == [1, 1, 2]


@pytest.mark.parametrize("seed", range(10))
def test_a_wide_beam_finds_the_sequence_with_the_highest_sum(seed):
    scores = np.random.default_rng(seed).normal(size=(6, 3)).astype(np.float32)
    sums = Counter()
    for path in itertools.product(range(3), repeat=6):
        labels = tuple(unit for unit, _ in itertools.groupby(path) if unit)
        sums[labels] += np.exp(scores[range(6), path].sum())
    assert tuple(beam_search(scores + 100, 200)) == sums.most_common(1)[0][0]


@pytest.mark.parametrize("beam_size", [1, 8])
def test_units_have_their_frames_however_the_scores_are_cut(beam_size):
    scores = 8 * np.eye(3, dtype=np.float32)[[0, 0, 1, 1, 0, 1, 0, 0, 2, 0]]
    search = PrefixSearch(beam_size)
    for piece in np.split(scores, [0, 3, 4]):
        search.accept(piece)
    assert [(each.unit, each.frame) for each in search.best()] == [(1, 2), (1, 5), (2, 8)]
    assert all(0.99 < each.probability < 1 for each in search.best())


def test_characters_spell_words():
    units = Units.of_words(["añ", "b"], spelled=True)
    assert units.encode(["añ", "b"]) == [2, 4, 1, 3]
    assert units.decode([1, 2, 4, 1, 1, 3]) == ["añ", "b"]


def test_the_tool(tool, error_of, tmp_path):
    (tmp_path / "units").write_text("\ufeffyes 1\r\n\r\n<blank>\t0")
    (tmp_path / "scores").write_text("a [\n -0.5 -0.9\n -0.5 -0.9 ]\nempty [ ]\n")
    words = ["units", "ark:scores", "ark,t:-"]
    assert tool("nnet-ctc-decode", *words).stdout.split() == ["a", "yes", "empty"]
    assert tool("nnet-ctc-decode", "--beam-size=1", *words).stdout.split() == ["a", "empty"]
    (tmp_path / "scores").write_text("a [\n 0 nan ]\n")
    assert "key 'a': the scores hold NaN" in error_of("nnet-ctc-decode", *words)
    (tmp_path / "units").write_text("<blank> 0\nyes 1\nno 2\n")
    assert "2 columns, but units has 3 units" in error_of("nnet-ctc-decode", *words)
    (tmp_path / "units").write_text("<blank> 0\nyes 1\nno 1\n")
    assert "units, line 3: expected a unit and a number" in error_of("nnet-ctc-decode", *words)
