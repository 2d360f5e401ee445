"""The search against a walk over every path, on small random graphs."""

import shutil
from collections import Counter
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from nnetkit.base.errors import NnetkitError
from nnetkit.decode.graph import Lexicon, read_graph, read_lookahead_graph, whole_graph
from nnetkit.decode.search import Decoder, Search, SearchOptions
from nnetkit.fst.fst import ARC, Fst, ReachSets
from nnetkit.lattice.edits import prune
from tests.support import toy_recognizer as toy
from tests.support.fsts import compile_fst

DATA = Path(__file__).parents[1] / "fst" / "data"
PDF_OF_TRANSITION = np.array([0, 0, 1, 2, 1])
DISAMBIGUATION, WORDS, FINAL_LABEL = 5, 4, 9
WIDE = SearchOptions(acoustic_scale=0.5, beam=1e4)


def random_fst(rng, num_states, inputs, outputs, silent_inputs=(0,)):
    """Arcs whose input takes no frame or word only lead forward, so they form no cycle."""
    sources, arcs = [], []
    for source in range(num_states):
        for _ in range(rng.integers(1, 4)):
            label, target = rng.choice(inputs), rng.integers(num_states)
            if label not in silent_inputs or target > source:
                sources.append(source)
                arcs.append((label, rng.choice(outputs), rng.uniform(-0.5, 3), target))
    finals = np.where(rng.random(num_states) < 0.6, rng.uniform(0, 2, num_states), np.inf)
    return Fst.from_arcs(0, finals, sources, np.array(arcs, ARC))


@cache
def arcs_of(fst, state):
    return fst.arcs()[fst.sources() == state].tolist()


def walk(fst, state, inputs_left, cost_of_input):
    """Each way to use up the inputs and end in a final state: labels in, labels out and cost."""
    if not inputs_left and fst.states["final_cost"][state] < np.inf:
        yield (), (), float(fst.states["final_cost"][state])
    for label, word, cost, target in arcs_of(fst, state):
        is_silent = label in (0, DISAMBIGUATION)
        extra = 0 if is_silent else cost_of_input(label, inputs_left) if inputs_left else np.inf
        if extra < np.inf:
            for labels, words, rest in walk(
                fst, target, inputs_left - (not is_silent), cost_of_input
            ):
                yield (
                    (label,) * (not is_silent) + labels,
                    (word,) * bool(word) + words,
                    (cost + extra + rest),
                )


def cheapest(paths):
    costs = {}
    for labels, words, cost in paths:
        costs[labels, words] = min(cost, costs.get((labels, words), np.inf))
    return costs


def paths_of_frames(fst, scores):
    def acoustic_cost(label, frames_left):
        return -WIDE.acoustic_scale * scores[-frames_left, PDF_OF_TRANSITION[label]]

    return walk(fst, fst.start, len(scores), acoustic_cost)


def paths_of_composition(hcl, grammar, scores):
    for (labels, words), cost in cheapest(paths_of_frames(hcl, scores)).items():

        def matches(word, left, words=words):
            return 0 if word == words[-left] else np.inf

        for _, outputs, grammar_cost in walk(grammar, grammar.start, len(words), matches):
            yield labels, outputs, cost + grammar_cost


def paths_of_lattice(lattice, state=0):
    if lattice.final_costs[state, 0] < np.inf:
        yield (), (), float(lattice.final_costs[state].sum())
    for _, target, label, word, *costs in lattice.arcs[lattice.arcs["source"] == state].tolist():
        assert target > state
        for labels, words, rest in paths_of_lattice(lattice, target):
            yield (label,) * bool(label) + labels, (word,) * bool(word) + words, sum(costs) + rest


def reach_sets(hcl):
    """A set of its own for each state, with an interval for each word."""

    def reached(state, seen):
        if hcl.states["final_cost"][state] < np.inf:
            yield FINAL_LABEL
        for _, word, _, target in arcs_of(hcl, state):
            if word:
                yield word
            elif target not in seen:
                seen.add(target)
                yield from reached(target, seen)

    sets = [tuple(sorted(set(reached(state, {state})))) for state in range(len(hcl.states))]
    distinct = sorted(set(sets))
    intervals = np.int32([(word, word + 1) for each in distinct for word in each]).reshape(-1, 2)
    starts = np.cumsum([0, *map(len, distinct)])
    return ReachSets(
        np.int32([distinct.index(each) for each in sets]), starts, intervals, FINAL_LABEL
    )


def agrees(graph, scores, wanted):
    """Whether there was a path to compare."""
    lattice_beam = 2.5
    search = Search(Decoder(graph, PDF_OF_TRANSITION, WIDE), lattice_beam)
    search.accept(scores)
    path = search.best_path()
    if not wanted:
        assert path is None or not path.is_complete
        return False
    best = min(wanted.values())
    assert path.is_complete and path.cost == pytest.approx(best, abs=1e-3)
    assert wanted[tuple(path.alignment), tuple(path.words)] == pytest.approx(best, abs=1e-3)
    found = cheapest(paths_of_lattice(search.lattice()))
    assert set(found) <= set(wanted)
    for key, cost in wanted.items():
        if cost < best + lattice_beam - 1e-3:
            assert found[key] == pytest.approx(cost, abs=1e-3)
    return True


def test_whole_graphs():
    compared = 0
    for seed in range(150):
        rng = np.random.default_rng(seed)
        fst, scores = random_fst(rng, 5, range(5), range(WORDS)), rng.normal(0, 3, (4, 3))
        compared += agrees(whole_graph(fst, "g"), scores, cheapest(paths_of_frames(fst, scores)))
    assert compared > 80


@pytest.mark.parametrize("with_lookahead", [True, False])
def test_composed_graphs(with_lookahead):
    compared = 0
    for seed in range(300):
        rng = np.random.default_rng(seed)
        hcl = random_fst(rng, 3, range(6), [0, 0, 0, *range(WORDS)], (0, DISAMBIGUATION))
        grammar, scores = random_fst(rng, 3, range(WORDS), range(WORDS)), rng.normal(0, 3, (3, 3))
        if with_lookahead:
            hcl = Fst(hcl.start, hcl.states, hcl.arc_bytes, reach=reach_sets(hcl))
        try:
            graph = Lexicon(hcl, "hcl", [DISAMBIGUATION]).with_grammar(grammar, "g")
        except NnetkitError as error:
            assert "do not belong together" in str(error)
            continue
        compared += agrees(graph, scores, cheapest(paths_of_composition(hcl, grammar, scores)))
    assert compared > 60


def lookahead_graph(folder, grammar="Gr.fst"):
    return read_lookahead_graph(
        *(f"{folder}/{n}" for n in ("HCLr.fst", grammar, "disambig_tid.int"))
    )


def search_of(graph, scores, options, lattice_beam):
    search = Search(Decoder(graph, toy.transitions().pdf_of_transition, options), lattice_beam)
    search.accept(scores)
    return search


@pytest.mark.parametrize("grammar", ["Gr.fst", "G.fst"])
def test_lookahead_files_give_what_openfsts_composition_does(grammar):
    scores = np.random.default_rng(0).normal(0, 3, (400, 3))
    wanted = search_of(read_graph(f"{DATA}/HCLG.fst"), scores, WIDE, 0).best_path()
    found = search_of(lookahead_graph(DATA, grammar), scores, WIDE, 0).best_path()
    assert found.words == wanted.words and len(found.words) > 50
    assert found.word_frames == wanted.word_frames
    assert found.cost == pytest.approx(wanted.cost, abs=0.1)  # OpenFst rounds each lookahead


def test_pruning_on_the_way_loses_nothing_of_the_lattice():
    def labels_and_costs(lattice):
        return Counter(lattice.arcs[["transition", "word", "graph_cost", "acoustic_cost"]].tolist())

    graph, scores = lookahead_graph(DATA), np.random.default_rng(1).normal(0, 3, (300, 3))
    narrow = search_of(graph, scores, WIDE, 3).lattice()
    unpruned = search_of(graph, scores, WIDE, np.inf).lattice()
    at_least, at_most = (labels_and_costs(prune(unpruned, beam)) for beam in (2.999, 3.001))
    assert at_least <= labels_and_costs(narrow) <= at_most
    assert len(narrow.arcs) > 3 * len(scores)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (SearchOptions(1, beam=5, min_active=0), [3]),
        (SearchOptions(1, beam=3, min_active=0), [2]),
        (SearchOptions(1, beam=3, min_active=3), [3]),
        (SearchOptions(1, beam=5, max_active=2, min_active=0), [2]),
    ],
)
def test_limits_prune_the_path_that_starts_badly(options, words):
    """Four words start at costs 0, 1, 2 and 4, and the worse the start, the better the end."""
    starts = {4: 0, 1: 1, 2: 2, 3: 4}
    text = "".join(f"0 {word} 1 {word} {cost}\n" for word, cost in starts.items())
    text += "".join(f"{word} 5 1 0 {-2 * cost}\n" for word, cost in starts.items()) + "5\n"
    graph = whole_graph(compile_fst(text), "g")
    assert search_of(graph, np.zeros((2, 3)), options, 0).best_path().words == words


@pytest.mark.parametrize("cost", [-1, 0, 1])
def test_epsilon_cycle_is_named(cost):
    graph = whole_graph(compile_fst(f"0 1 1 0\n1 2 0 0\n2 1 0 1 {cost}\n2\n"), "loop.fst")
    with pytest.raises(NnetkitError, match=r"loop\.fst: the graph has a cycle of epsilon arcs"):
        search_of(graph, np.zeros((1, 3)), WIDE, 5).lattice()


def test_graphs_that_do_not_belong_together(tmp_path):
    lexicon = lookahead_graph(DATA).lexicon
    with pytest.raises(NnetkitError, match=r"most words of big\.fst are not among"):
        lexicon.with_grammar(compile_fst("0 0 1 1\n0 0 70 70\n0 0 71 71\n0\n"), "big.fst")
    with pytest.raises(NnetkitError, match=r"disambiguation labels of .*HCLr\.fst are among"):
        Decoder(lookahead_graph(DATA), np.zeros(9, int), WIDE)
    with pytest.raises(NnetkitError, match=r"HCLr\.fst is the HCL half"):
        read_graph(f"{DATA}/HCLr.fst")
    with pytest.raises(NnetkitError, match=r"HCLr\.fst is an HCL; the grammar comes second"):
        lookahead_graph(DATA, "HCLr.fst")


@pytest.mark.parametrize("name", ["HCLr.fst", "Gr.fst"])
def test_damaged_lookahead_graph_is_refused_or_searched_safely(tmp_path, name):
    shutil.copytree(DATA, tmp_path, dirs_exist_ok=True)
    whole, rng, refused = (DATA / name).read_bytes(), np.random.default_rng(2), 0
    for _ in range(400):
        data = bytearray(whole)
        data[rng.integers(len(data))] = rng.choice([0, 1, 2, 127, 255])
        (tmp_path / name).write_bytes(data)
        try:
            search = search_of(lookahead_graph(tmp_path), rng.normal(0, 3, (30, 3)), WIDE, 4)
            search.best_path(), search.lattice()
        except NnetkitError:
            refused += 1
    assert 50 < refused < 400


def test_scattered_word_sets_give_what_no_lookahead_does():
    """300 words in 3 interleaved classes, so each class's set has many intervals."""
    rng, words = np.random.default_rng(0), range(1, 301)
    text = "".join(f"0 {n} {2 * n} 0\n{n} {n} {2 * n - 1} 0\n" for n in (1, 2, 3))
    text += "".join(f"{1 + w % 3} 0 {rng.integers(1, 7)} {w} {rng.uniform(0, 3)}\n" for w in words)
    hcl = compile_fst(text + "0\n")
    classes = [[w for w in words if w % 3 == n] for n in range(3)]
    intervals = np.int32([(1, 302), *((w, w + 1) for each in classes for w in each)])
    reach = ReachSets(np.int32([0, 1, 2, 3]), np.int64([0, 1, 101, 201, 301]), intervals, 301)
    text = "".join(f"0 {w % 7} {w} {w} {rng.uniform(4, 8)}\n" for w in words) + "0\n"
    for state in range(1, 7):
        text += f"{state} 0 0 0 1\n"
        for w in rng.choice(words, state**3, replace=False):
            text += f"{state} {w % 7} {w} {w} {rng.uniform(2, 6)}\n"
    grammar, scores = compile_fst(text), rng.normal(0, 8, (200, 3))
    wanted, found = (
        search_of(Lexicon(each, "hcl", []).with_grammar(grammar, "g"), scores, WIDE, 0).best_path()
        for each in (hcl, Fst(hcl.start, hcl.states, hcl.arc_bytes, reach=reach))
    )
    assert found.words == wanted.words and len(set(found.words)) > 10
    assert found.cost == pytest.approx(wanted.cost, abs=1e-2)
