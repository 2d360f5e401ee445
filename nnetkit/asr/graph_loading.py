"""Loads the graph of a model's folder, with the words and language models that go with it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nnetkit.asr import kaldi_files
from nnetkit.asr.endpoints import parse_phones
from nnetkit.asr.folder import ModelFolder
from nnetkit.asr.graph_words import GraphDecoder
from nnetkit.asr.options import RecognizerOptions
from nnetkit.asr.vocabulary import Vocabulary
from nnetkit.asr.word_times import WordTimer
from nnetkit.base import log
from nnetkit.decode.graph import Graph, read_graph, read_lookahead_graph
from nnetkit.decode.search import Decoder
from nnetkit.fst.symbols import Symbols, read_symbols
from nnetkit.hmm.transitions import TransitionModel
from nnetkit.lattice.lattice import CompactLattice
from nnetkit.lattice.word_files import read_word_boundaries


class GraphParts(NamedTuple):
    """What is not there is None, and the folder has noted it as missing."""

    path: str | None
    graph: Graph | None
    words: str | None  # None too if the graph's own symbols count
    rescoring: Path | None

    @classmethod
    def find(cls, folder: ModelFolder) -> GraphParts:
        path = folder.graph()
        graph = _read(folder, Path(path)) if path else None
        if graph and graph.words and graph.lexicon:  # lookahead gave the words new numbers
            words = folder.options.word_symbol_table or None
        else:
            words = folder.words(path, graph_has_words=bool(graph and graph.words))
        return cls(path, graph, words, folder.rescoring())


def grammar_beside(hcl: Path) -> Path:
    return hcl.with_name(hcl.name.replace("HCL", "G"))


def _read(folder: ModelFolder, path: Path) -> Graph | None:
    if path.name not in ("HCLr.fst", "HCL.fst"):
        return read_graph(str(path), allow_commands=False)
    others = [grammar_beside(path), path.with_name("disambig_tid.int")]
    if missing := [str(each) for each in others if not each.is_file()]:
        folder.missing += missing
        return None
    return read_lookahead_graph(str(path), str(others[0]), str(others[1]), allow_commands=False)


def load_graph_decoder(
    folder: ModelFolder,
    parts: GraphParts,
    transitions: TransitionModel,
    options: RecognizerOptions,
    frame_shift: float,
) -> GraphDecoder:
    assert parts.path and parts.graph
    graph_folder, search = Path(parts.path).parent, options.search
    kaldi_files.check_graph_fits(folder.model_folder, graph_folder, transitions.num_pdfs)
    words = read_symbols(parts.words, allow_commands=False) if parts.words else parts.graph.words
    assert words
    boundary_file = folder.word_boundaries(parts.path)
    boundaries = read_word_boundaries(boundary_file, allow_commands=False) if boundary_file else {}
    silence = _silence_phones(options, graph_folder, boundaries)
    silence_for_ivectors = parse_phones(options.silence_weighting.silence_phones) or silence
    log.info(
        f"Decoding {parts.path} with --frame-subsampling-factor={options.frame_subsampling_factor} "
        f"--acoustic-scale={search.acoustic_scale:g} --beam={search.beam:g} "
        f"--max-active={search.max_active} --lattice-beam={options.lattice_beam:g}"
    )
    if (folder.root / "rnnlm/final.raw").is_file():
        log.warn(f"{folder.root / 'rnnlm'} is not applied: nnetkit has no RNNLM rescoring")
    return GraphDecoder(
        Decoder(parts.graph, transitions.pdf_of_transition, search),
        transitions,
        words,
        Vocabulary(words, grammar_beside(Path(parts.path)) if parts.graph.lexicon else None),
        WordTimer(transitions, boundaries),
        _load_rescoring(parts.rescoring, words) if parts.rescoring else None,
        options,
        frame_shift,
        is_silence=np.isin(transitions.phone_of_transition, silence),
        is_silence_for_ivectors=np.isin(transitions.phone_of_transition, silence_for_ivectors),
    )


def _silence_phones(
    options: RecognizerOptions, graph_folder: Path, boundaries: Mapping[int, str]
) -> list[int]:
    """If nothing tells, it is phone 1: Kaldi's scripts number the silence phones first."""
    stated = options.endpoint.silence_phones or kaldi_files.stated_silence_phones(graph_folder)
    outside_words = [phone for phone, kind in boundaries.items() if kind == "nonword"]
    return parse_phones(stated) or outside_words or [1]


def _load_rescoring(folder: Path, words: Symbols) -> Callable[[CompactLattice], CompactLattice]:
    from nnetkit.lattice.rescoring import Rescorer

    return Rescorer(str(folder / "G.fst"), str(folder / "G.carpa"), words).rescore
