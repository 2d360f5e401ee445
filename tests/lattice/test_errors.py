"""Minimum Bayes risk decoding, the oracle and depth, against lists of all paths."""

import math

import numpy as np
import pytest

from nnetkit.base.errors import NnetkitError
from nnetkit.decode.error_rate import word_errors
from nnetkit.lattice.determinize import DeterminizeOptions, determinize
from nnetkit.lattice.edits import to_compact
from nnetkit.lattice.mbr import decode_mbr
from nnetkit.lattice.oracle import find_oracle
from nnetkit.lattice.times import depth_per_frame
from tests.support.lattices import all_paths, from_text, random_lattice


def distance(first, second):
    return sum(word_errors(list(first), list(second)))


def random_word_lattices():
    lattices = (determinize(random_lattice(seed), math.inf).lattice for seed in range(40))
    return [lattice for lattice in lattices if lattice.num_states]


def as_separate_paths(paths):
    """Paths that meet only at the end, where the recursion is exact. All frames are left out."""
    lines, state = [], 0
    for path in paths:
        source = 0
        for word in path.words:
            lines.append(f"{source} {(state := state + 1)} {word}")
            source = state
        lines.append(f"{source} {path.cost},0,")
    return from_text(";".join(sorted(lines, key=lambda line: line[0] != "0")))


def test_the_risk_is_the_expected_number_of_errors():
    for lattice in random_word_lattices():
        paths = all_paths(lattice)[:25]
        shares = np.exp([paths[0].cost - path.cost for path in paths])

        def risk_of(words, paths=paths, shares=shares):
            return np.average([distance(words, path.words) for path in paths], weights=shares)

        sausage = decode_mbr(as_separate_paths(paths))
        words = [timed.word for timed in sausage.words()]
        assert sausage.risk == pytest.approx(risk_of(words), abs=1e-3)
        assert sausage.risk <= risk_of(paths[0].words) + 1e-3
        totals = [sum(share for _, share in slot) for slot in sausage.posteriors()]
        assert totals == pytest.approx([1] * (2 * len(words) + 1))


THREE_SENTENCES = (
    f"0 1 1 {-math.log(0.4)},0,1_1;1 4 2 0,0,1_1_1_1;"
    f"0 2 3 {-math.log(0.3)},0,1_1;2 4 4 0,0,1_1_1_1;"
    f"0 3 3 {-math.log(0.3)},0,1_1_1_1;3 4 2 0,0,1_1;4"
)


def test_words_confidences_and_times():
    lattice = from_text(THREE_SENTENCES)
    sausage = decode_mbr(lattice)
    # The mean times, 0 to 3 and 20/7 to 6, overlap; so the words share the six frames.
    middle = 6 * 3 / (3 + 22 / 7)
    np.testing.assert_allclose(sausage.words(), [(3, 0, middle, 0.6), (2, middle, 6, 0.7)], 1e-6)
    assert sausage.risk == pytest.approx(0.7)
    np.testing.assert_allclose(sausage.slot_times()[[1, 3]], [[0, 2.6], [2.6, 6]], 1e-6)

    best = decode_mbr(lattice, improve=False).words()
    np.testing.assert_allclose([(word, sure) for word, _, _, sure in best], [(1, 0.4), (2, 0.7)])
    given = decode_mbr(lattice, words=[9, 4], improve=False).words()
    np.testing.assert_allclose([word.confidence for word in given], [0, 0.3], 1e-6)


def test_a_long_lattice_is_decoded_like_its_parts():
    lines = []
    for part in range(1000):
        for line in THREE_SENTENCES.split(";")[:-1]:
            source, target, rest = line.split(" ", 2)
            lines.append(f"{int(source) + 4 * part} {int(target) + 4 * part} {rest}")
    words = decode_mbr(from_text(";".join([*lines, "4000"]))).words()
    assert [word.word for word in words] == [3, 2] * 1000
    np.testing.assert_allclose([word.confidence for word in words], [0.6, 0.7] * 1000, atol=1e-4)


def test_lattices_without_words_or_paths():
    assert decode_mbr(from_text("0")).words() == []
    assert decode_mbr(from_text("0"), words=[5]).words() == []
    assert len(decode_mbr(from_text("0 1 5")).chosen) == 0
    assert find_oracle(from_text("0 1 5"), [5]) is None
    with pytest.raises(NnetkitError, match="paths of 1 and of 2 frames"):
        decode_mbr(from_text("0 1 5 0,0,1;0 1 6 0,0,1_1;1"))


def test_the_oracle_is_the_closest_path():
    random = np.random.default_rng(0)
    for lattice in random_word_lattices():
        reference = random.integers(1, 5, random.integers(7)).tolist()
        sentences = {path.words for path in all_paths(lattice)}
        oracle = find_oracle(lattice, reference)
        assert tuple(oracle.words) in sentences
        assert oracle.errors == distance(reference, oracle.words)
        assert oracle.errors == min(distance(reference, words) for words in sentences)
        assert oracle.insertions - oracle.deletions == len(oracle.words) - len(reference)


def test_wildcards_are_no_errors():
    oracle = find_oracle(from_text("0 1 5;1 2 9;2 3 6;3"), [8, 5, 7], wildcards=[8, 9])
    assert oracle[1:] == ([5, 6], [5, 7], 0, 0, 1)


def test_depth_counts_the_arcs_over_each_frame():
    lattice = from_text("0 1 5 0,0,1_1;0 2 6 0,0,1;2 1 7 0,0,1;2 0,0,1_1_1;1 0,0,1_1")
    assert depth_per_frame(lattice).tolist() == [2, 3, 2, 2]
    assert depth_per_frame(from_text("0 1 5 0,0,1")).tolist() == []


def test_absurd_costs_give_a_result_or_an_error():
    uses = [
        lambda lattice: determinize(lattice, 2, DeterminizeOptions(max_states=3, minimize=True)),
        lambda lattice: determinize(lattice, math.inf),
        lambda lattice: decode_mbr(to_compact(lattice)).words(),
        lambda lattice: find_oracle(to_compact(lattice), [1, 2]),
    ]
    refused = 0
    for seed in range(150):
        lattice, random = random_lattice(seed), np.random.default_rng(seed)
        for name in ("graph_cost", "acoustic_cost"):
            chosen = random.random(len(lattice.arcs)) < 0.1
            lattice.arcs[name][chosen] = random.choice(
                [3e38, -3e38, 1e20, -1e20, np.inf], chosen.sum()
            )
        for use in uses:
            try:
                use(lattice)
            except NnetkitError as error:
                assert "too large to add up" in str(error)
                refused += 1
    assert 0 < refused < 150 * len(uses)
