from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nnetkit.asr.formats import ctm_fields
from nnetkit.asr.kaldi_files import stated_subsampling_factor, word_boundaries_near
from nnetkit.asr.results import Word
from nnetkit.asr.word_times import WordTimer
from nnetkit.base import log
from nnetkit.base.errors import NnetkitError, UsageError, located, quoted
from nnetkit.base.options import option
from nnetkit.cli.tool import tool
from nnetkit.decode.graph import read_graph
from nnetkit.decode.search import BestPath, Decoder, SearchOptions
from nnetkit.fst.symbols import read_symbols
from nnetkit.hmm.transitions import TransitionModel
from nnetkit.io.holders import INT_VECTOR, MATRIX, TOKEN_VECTOR
from nnetkit.io.tables import TableReader, TableWriter
from nnetkit.lattice.word_files import read_word_boundaries
from nnetkit.nnet.transition_file import load_transitions


@dataclass
class Options:
    word_symbol_table: str = option("", "words.txt; without it, the words' numbers are written")
    allow_partial: bool = option(True, "Write the best path even if it reaches no final state")
    ctm: bool = option(False, "Write a line for each word: key, channel, start, length and word")
    frame_shift: float = option(
        0.0, "Seconds for each row of scores; 0 means 0.01 times the model's subsampling factor"
    )
    word_boundary: str = option(
        "", "word_boundary.int or phones.txt, for exact times; by default that beside the graph"
    )


@tool(
    usage="<model> <HCLG.fst> <loglikes-rspecifier> <text-wspecifier>",
    example="nnet-decode --acoustic-scale=1 --word-symbol-table=words.txt final.mdl HCLG.fst "
    "ark:loglikes.ark ark,t:text",
    arguments=4,
    options=[Options, SearchOptions],
)
def main(arguments: list[str], options: Options, search: SearchOptions) -> None:
    """Find the best word sequence for each matrix of log-likelihoods.

    The matrices are nnet-compute's, with --use-priors=true if the model has priors.
    """
    model_name, graph_name, rspecifier, wspecifier = arguments
    transitions = load_transitions(model_name)
    if not transitions.topology.is_hmm and search.acoustic_scale == SearchOptions.acoustic_scale:
        log.warn("this looks like a chain model, which decodes best with --acoustic-scale=1")
    decoder = Decoder(read_graph(graph_name), transitions.pdf_of_transition, search)
    symbols = read_symbols(options.word_symbol_table) if options.word_symbol_table else None
    timer = _timer(transitions, Path(model_name), Path(graph_name), options)
    holder: Any = TOKEN_VECTOR if symbols or timer else INT_VECTOR
    done, failed, frames, cost = 0, 0, 0, 0.0
    with TableReader(rspecifier, MATRIX) as reader, TableWriter(wspecifier, holder) as writer:
        for key, scores in log.progress(reader):
            with located(f"{reader.name}: utterance {quoted(key)}"):
                path = decoder.decode(scores)
            if path is None or not _is_usable(key, path, options):
                log.warn(f"utterance {quoted(key)} is skipped: {_why_not(path)}")
                failed += 1
                continue
            words = symbols.look_up(path.words) if symbols else list(map(str, path.words))
            plain = words if symbols else path.words
            for entry in timer(path, words) if timer else [plain]:
                writer.write(key, entry)
            done, frames, cost = done + 1, frames + len(scores), cost + path.cost
        if not done:
            raise NnetkitError(f"{reader.name}: no utterance was done, {failed} skipped")
    log.info(f"Overall log-likelihood per frame is {-cost / frames:g} over {frames} frames")
    log.info(f"Done {done} utterances, failed for {failed}")


def _is_usable(key: str, path: BestPath, options: Options) -> bool:
    if not path.alignment.size:
        return False
    if not path.is_complete and options.allow_partial:
        log.warn(f"utterance {quoted(key)} reached no final state; writing the best partial path")
    return path.is_complete or options.allow_partial


def _why_not(path: BestPath | None) -> str:
    if path is None:
        return "no path through the graph is that long"
    return "it reached no final state" if path.alignment.size else "it has no frames"


def _timer(
    transitions: TransitionModel, model: Path, graph: Path, options: Options
) -> Callable[[BestPath, list[str]], list[list[str]]] | None:
    """What makes the lines of a CTM file, if one is asked for."""
    if not options.ctm:
        return None
    if not 0 <= options.frame_shift < 1000:
        raise UsageError(f"bad value in '--frame-shift={options.frame_shift:g}': expected seconds")
    shift = options.frame_shift
    if not shift:
        stated = stated_subsampling_factor(model.parent) if model.is_file() else None
        shift = 0.01 * (stated or (1 if transitions.topology.is_hmm else 3))
        log.info(f"Taking --frame-shift={shift:g}")
    folders = [path.parent for path in (graph, model) if path.is_file()]
    name = options.word_boundary or word_boundaries_near(*folders)
    timer = WordTimer(transitions, read_word_boundaries(name) if name else {})
    timer.warn_if_rough()
    return lambda path, words: [
        ctm_fields(Word(text, timed.start * shift, timed.end * shift), 0, shift)
        for text, timed in zip(words, timer.of_path(path))
    ]
