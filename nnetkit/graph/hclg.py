"""HCLG: HMMs, contexts, lexicon and grammar as one graph. OpenFst does the general algorithms.

The steps are those of Mohri, Pereira and Riley, with Kaldi's late self-loops: compose from G
outwards, and determinize and minimize after L and after H.
"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from nnetkit.base.errors import NnetkitError
from nnetkit.fst.fst import Fst
from nnetkit.graph.arcs import FstBuilder
from nnetkit.graph.hmms import Hmm, HmmSet
from nnetkit.graph.lexicon import Lexicon
from nnetkit.graph.lexicon_fst import Pause, lexicon_fst
from nnetkit.graph.openfst import composed, library, load_in_library, made_apart, save


def make_hclg(hmms: HmmSet, lexicon: Lexicon, pause: Pause, grammar: Fst, scratch: Path) -> Fst:
    """`grammar` accepts the lexicon's words, and backs off by epsilons.

    `scratch` is a folder with room for the graph.
    """
    library()  # a missing extra is named before any work is done
    backoff_word = len(lexicon.words) + 1
    with TemporaryDirectory(dir=scratch.absolute()) as name:
        folder = Path(name)
        g_file = save(_deterministic(grammar, backoff_word), folder / "G.fst")
        used = np.setdiff1d(grammar.arcs()["output"], [0]).tolist()
        first_marker = max(hmms.model.topology.entry_of_phone) + 1
        pronunciations = {word: lexicon.pronunciations[word] for word in used}
        phones_to_words = lexicon_fst(pronunciations, pause, first_marker, backoff_word)
        markers = range(first_marker, phones_to_words.check().input + 1)
        l_file = save(phones_to_words, folder / "L.fst")

        graph = made_apart(folder / "marked.fst", _compose_all, hmms, l_file, g_file, markers)
        file = save(_without_markers(graph, _first_hmm_marker(hmms)), folder / "unmarked.fst")
        del graph
        return hmms.with_self_loops(made_apart(folder / "minimal.fst", _minimize, file))


def _compose_all(hmms: HmmSet, l_file: Path, g_file: Path, markers: range) -> Any:
    openfst = library()
    graph = composed(load_in_library(l_file), load_in_library(g_file))
    if not graph.num_states:
        raise NnetkitError("the language model allows no sentence of the lexicon's words")
    openfst.determinize_star(graph, use_log=True)
    openfst.minimize_encoded(graph)
    graph, windows = openfst.compose_context(markers, hmms.width, hmms.center, graph)
    h_file = save(_hmm_fst(hmms, windows), l_file.with_name("H.fst"))
    graph = composed(load_in_library(h_file), graph)
    openfst.determinize_star(graph, use_log=True)
    return graph


def _minimize(file: Path) -> Any:
    graph = load_in_library(file)
    library().connect(graph)
    library().minimize_encoded(graph)
    return graph


def _first_hmm_marker(hmms: HmmSet) -> int:
    """On the input of H, the disambiguation symbols come after the transition ids."""
    return len(hmms.model.log_probs)


def _deterministic(grammar: Fst, backoff_word: int) -> Fst:
    """Back-off arcs get an input. Where two spellings became one word, the cheaper arc stays."""
    arcs, sources = grammar.arcs().copy(), grammar.sources()
    arcs["input"][arcs["input"] == 0] = backoff_word
    keys = sources.astype(np.int64) << 32 | arcs["input"]
    order = np.lexsort((arcs["cost"], keys))
    kept = order[np.diff(keys[order], prepend=-1) != 0]
    return Fst.from_arcs(grammar.start, grammar.states["final_cost"], sources[kept], arcs[kept])


def _hmm_fst(hmms: HmmSet, windows: Sequence[Sequence[int]]) -> Fst:
    """H, from transition ids to the numbers of windows. State 0 lies between two phones.

    The window's number is on the first arc of its HMM, so equal HMMs share all other arcs.
    """
    builder, marker = FstBuilder(), _first_hmm_marker(hmms)
    states_of: dict[Hmm, list[int]] = {}
    for label, window in enumerate(windows[1:], 1):  # the first is epsilon
        if len(window) == 1 and window[0] <= 0:  # how compose_context lists a marker
            builder.add_arc(0, 0, marker, label)
            marker += 1
            continue
        hmm = hmms.of_window(window)
        if hmm not in states_of:
            states = states_of[hmm] = [*(builder.new_state() for _ in range(hmm.num_states - 1)), 0]
            for source, target, transition, cost in hmm.arcs:
                builder.add_arc(states[source], states[target], transition, 0, cost)
        for source, target, transition, cost in hmm.arcs:
            if source == 0:
                builder.add_arc(0, states_of[hmm][target], transition, label, cost)
    return builder.finish([0])


def _without_markers(graph: Fst, first_marker: int) -> Fst:
    """They become epsilons. Arcs then skip each state that has only such an arc to go on by."""
    arcs, states = graph.arcs().copy(), graph.states
    arcs["input"][arcs["input"] >= first_marker] = 0
    first_arcs = states["num_arcs"].cumsum() - states["num_arcs"]
    is_skipped = (states["num_arcs"] == 1) & np.isinf(states["final_cost"])
    is_skipped[is_skipped] = arcs["input"][first_arcs[is_skipped]] == 0
    pending = np.flatnonzero(is_skipped[arcs["target"]])
    while len(pending):  # every state leads to a final one, so these arcs form no cycle
        onward = arcs[first_arcs[arcs["target"][pending]]]
        has_room = (arcs["output"][pending] == 0) | (onward["output"] == 0)  # for both words
        pending, onward = pending[has_room], onward[has_room]
        arcs["output"][pending] += onward["output"]
        arcs["cost"][pending] += onward["cost"]
        arcs["target"][pending] = onward["target"]
        pending = pending[is_skipped[onward["target"]]]
    return Fst.from_arcs(graph.start, states["final_cost"], graph.sources(), arcs)
