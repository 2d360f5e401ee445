"""Pruning, best paths and determinization, against lists of all paths."""

import math

import numpy as np
import pytest

from nnetkit.base.errors import NnetkitError
from nnetkit.lattice.determinize import DeterminizeOptions, determinize
from nnetkit.lattice.edits import add_word_penalty, prune, scale, to_compact, to_state_level
from nnetkit.lattice.lattice import ARC, Lattice
from nnetkit.lattice.paths import best_path, best_paths, only_path
from tests.support.lattices import (
    all_paths,
    assert_same_paths,
    best_for_each_words,
    from_text,
    random_lattice,
)


@pytest.fixture(scope="module")
def cases():
    lattices = [random_lattice(seed, frames=5) for seed in range(120)]
    found = [
        (lattice, paths) for lattice in lattices if 0 < len(paths := all_paths(lattice)) < 3000
    ]
    assert len(found) > 60
    return found


def test_conversions_keep_all_paths(cases):
    for lattice, paths in cases[:25]:
        compact = to_compact(lattice)
        assert_same_paths(all_paths(compact), paths)
        assert_same_paths(all_paths(to_state_level(compact)), paths)


def test_scales_and_penalty():
    lattice = from_text("0 1 5 1,10,7;1 2 0 2,20,;2 3,30,8")
    scaled = scale(lattice, graph=2, acoustic=0, acoustic_to_graph=0.5, graph_to_acoustic=3)
    assert best_path(scaled)[2:] == (2 * 6 + 0.5 * 60, 3 * 6)
    assert best_path(add_word_penalty(lattice, 0.5))[2:] == (6.5, 60)
    with pytest.raises(NnetkitError, match="too large after scaling"):
        scale(lattice, acoustic=1e38)


def test_pruning_keeps_just_the_arcs_of_paths_within_the_beam(cases):
    for lattice, _ in cases[:30]:
        arcs = lattice.arcs.copy()
        arcs["transition"] = np.arange(len(arcs)) + 1  # a name for each
        named = lattice._replace(arcs=arcs)
        paths = all_paths(named)
        for beam in (0, 2.5):
            near = [path for path in paths if path.cost <= paths[0].cost + beam]
            kept = prune(named, beam).arcs["transition"].tolist()
            assert set(kept) == {name for path in near for name in path.alignment}


def test_best_paths_come_in_order(cases):
    for lattice, paths in cases:
        found = [only_path(path) for path in best_paths(lattice, 20)]
        assert [(tuple(path.words), tuple(path.alignment)) for path in found] == [
            path[1:3] for path in paths[:20]
        ]
        assert sum(best_path(lattice)[2:]) == pytest.approx(paths[0].cost, abs=1e-4)


@pytest.mark.parametrize("beam", [0, 1.5, 4, math.inf])
def test_determinization_keeps_the_best_path_of_each_word_sequence(cases, beam):
    for lattice, paths in cases:
        best = best_for_each_words(paths)
        result = determinize(lattice, beam, DeterminizeOptions(delta=1e-5))
        found = all_paths(result.lattice)
        assert result.beam == beam
        assert_same_paths(found, [best[words] for words in {path.words for path in found}])
        near = {words for words, path in best.items() if path.cost <= paths[0].cost + beam}
        assert near <= {path.words for path in found}
        arcs = result.lattice.arcs
        assert arcs["word"].all() and (arcs["source"] < arcs["target"]).all()
        assert len(prune(result.lattice, beam + 1e-3).arcs) == len(arcs)


def test_a_lattice_without_a_path_gives_an_empty_one():
    lattice = from_text("0 1 5 1,1,3")
    assert best_path(lattice) is None
    assert determinize(lattice, 5).lattice.num_states == prune(lattice).num_states == 0


@pytest.mark.parametrize("limit", [{"max_mem": 1}, {"max_mem": 200_000}, {"max_states": 300}])
def test_a_lattice_that_is_too_big_is_pruned_harder(limit):
    lattice = random_lattice(1, frames=60, width=12, words=2)
    result = determinize(lattice, 30, DeterminizeOptions(**limit))
    assert result.beam < 30
    assert best_path(result.lattice).words == best_path(lattice).words
    whole = prune(determinize(lattice, result.beam).lattice, result.beam * 0.99)
    expected = [only_path(path).words for path in best_paths(whole, 3)]
    found = [only_path(path).words for path in best_paths(result.lattice, 3)]
    assert found[: len(expected)] == expected


def test_equal_costs_do_not_multiply_the_work():
    arcs = [(state, state + 1, word, word, 1, 1) for state in range(5000) for word in (1, 2)]
    final_costs = np.full((5001, 2), np.inf, np.float32)
    final_costs[-1] = 0
    lattice = Lattice(np.array(arcs, ARC), final_costs)
    assert determinize(lattice, 1).lattice.num_states == 5001
    assert len({tuple(only_path(path).words) for path in best_paths(lattice, 4)}) == 4


def test_minimizing_keeps_the_paths_and_merges_equal_futures(cases):
    for lattice, paths in cases:
        small = determinize(lattice, math.inf, DeterminizeOptions(delta=1e-5, minimize=True))
        assert_same_paths(all_paths(small.lattice), best_for_each_words(paths).values())
    twins = from_text("0 1 5 1,0,1;0 2 6 0,0,2_3;1 3 7 0,0,3_4;2 4 7 2,0,4;3;4 1,0,")
    assert determinize(twins, 9).lattice.num_states == 4
    assert determinize(twins, 9, DeterminizeOptions(minimize=True)).lattice.num_states == 3


def test_within_the_beam_that_was_reached_nothing_is_lost(cases):
    narrowed = 0
    for lattice, paths in cases:
        result = determinize(lattice, 4, DeterminizeOptions(delta=1e-5, max_states=5))
        found = all_paths(result.lattice)
        limit = paths[0].cost + result.beam - 1e-3
        near = [path for path in best_for_each_words(paths).values() if path.cost < limit]
        assert_same_paths([path for path in found if path.cost < limit], near)
        assert {path[1:3] for path in found} <= {path[1:3] for path in paths}
        narrowed += result.beam < 4
    assert 10 < narrowed < len(cases) - 10
