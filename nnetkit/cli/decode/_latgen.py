"""What the tools that generate lattices share: scores in; lattices, words and alignments out."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

from nnetkit.base import log
from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import NnetkitError, UsageError, located, quoted
from nnetkit.base.options import ignored_option, option, option_group
from nnetkit.base.threads import map_in_order
from nnetkit.cli.lattice._common import WordLog, WordLogOptions, padded, write_if_wanted
from nnetkit.cli.tables._entries import Skip, optional_writer
from nnetkit.decode.graph import Graph, read_graph, whole_graph
from nnetkit.decode.search import BestPath, Decoder, Search, SearchOptions
from nnetkit.fst.reading import FST
from nnetkit.hmm.transitions import TransitionModel
from nnetkit.io.files import is_specifier
from nnetkit.io.holders import INT_VECTOR
from nnetkit.io.tables import RandomAccessReader, TableWriter
from nnetkit.lattice.determinize import DeterminizeOptions, determinize
from nnetkit.lattice.edits import scale
from nnetkit.lattice.files import COMPACT_LATTICE
from nnetkit.lattice.lattice import CompactLattice, Lattice

OUTPUTS = "<lattice-wspecifier> [<words-wspecifier> [<alignments-wspecifier>]]"

_OWN_MEMORY = "the search sizes its own tables"

# From an utterance's key. None if there is no graph for it.
DecoderOf = Callable[[str], Decoder | None]


@dataclass
class LatgenOptions:
    search: SearchOptions = option_group(SearchOptions)
    lattice_beam: float = option(10.0, "Keep the paths that cost at most this more than the best")
    allow_partial: bool = option(False, "Write a result even if no path reaches a final state")
    determinize_lattice: bool = option(True, "Keep only the best path of each word sequence")
    word_determinize: bool = option(True, "If false, the same as --determinize-lattice=false")
    determinization: DeterminizeOptions = option_group(DeterminizeOptions)
    word_log: WordLogOptions = option_group(WordLogOptions)
    phone_determinize: bool = ignored_option(True, "one pass over the words gives the same paths")
    prune_interval: int = ignored_option(25, "the lattice is the same for any interval")
    hash_ratio: float = ignored_option(2.0, _OWN_MEMORY)
    memory_pool_tokens_block_size: int = ignored_option(256, _OWN_MEMORY)
    memory_pool_links_block_size: int = ignored_option(256, _OWN_MEMORY)
    num_threads_total: int = ignored_option(0, "--num-threads sets all the threads")

    def check(self) -> None:
        self.search.check()
        if not self.lattice_beam > 0:
            raise UsageError("--lattice-beam must be positive")


def one_decoder(graph: Graph, transitions: TransitionModel, options: LatgenOptions) -> DecoderOf:
    decoder = Decoder(graph, transitions.pdf_of_transition, options.search)
    return lambda _key: decoder


@contextmanager
def open_decoders(
    graph_name: str, transitions: TransitionModel, options: LatgenOptions
) -> Iterator[DecoderOf]:
    """One graph for all, or a table with a graph for each utterance."""
    if not is_specifier(graph_name):
        yield one_decoder(read_graph(graph_name), transitions, options)
        return

    def decoder_of(key: str) -> Decoder | None:
        if (fst := graphs.get(key)) is None:
            return None
        return Decoder(whole_graph(fst, graphs.name), transitions.pdf_of_transition, options.search)

    with RandomAccessReader(graph_name, FST) as graphs:
        yield decoder_of


class _Decoded(NamedTuple):
    path: BestPath
    lattice: Lattice | CompactLattice
    lattice_beam: float  # narrower than was asked for, if the lattice got too big


def _decode(decoder: Decoder | None, scores: FloatArray, options: LatgenOptions) -> _Decoded:
    if decoder is None:
        raise Skip("the table of graphs has none for it")
    if not len(scores):
        raise Skip("it has no frames")
    search = Search(decoder, options.lattice_beam)
    search.accept(scores)
    path, raw = search.best_path(), search.lattice()
    del search  # its memory is free for determinization
    if path is None or raw is None:
        raise Skip("no path through the graph is that long")
    if not path.is_complete and not options.allow_partial:
        raise Skip("it reached no final state; --allow-partial=true keeps such results")
    unscaled = 1 / options.search.acoustic_scale
    if not (options.determinize_lattice and options.word_determinize):
        return _Decoded(path, scale(raw, acoustic=unscaled), options.lattice_beam)
    lattice, beam = determinize(raw, options.lattice_beam, options.determinization)
    return _Decoded(path, scale(lattice, acoustic=unscaled), beam)


def write_lattices(
    utterances: Iterable[tuple[str, FloatArray]],
    source: str,
    decoder_of: DecoderOf,
    wspecifiers: list[str],
    options: LatgenOptions,
    threads: int,
    count_skipped: Callable[[], int],
) -> None:
    """`count_skipped` tells, at the end, how many utterances never came here."""
    lattice_name, words_name, alignments_name = padded(wspecifiers, 3)
    word_log = WordLog(options.word_log)
    done, failed, frames, total_cost = 0, 0, 0, 0.0

    def decode(utterance: tuple[str, FloatArray, Decoder | None]) -> tuple[str, _Decoded | str]:
        key, scores, decoder = utterance
        with located(f"{source}: utterance {quoted(key)}"):
            try:
                return key, _decode(decoder, scores, options)
            except Skip as reason:
                return key, str(reason)

    with_decoders = ((key, scores, decoder_of(key)) for key, scores in utterances)
    holder: Any = COMPACT_LATTICE  # it writes a lattice of either kind as it is
    with (
        TableWriter(lattice_name, holder) as lattices,
        optional_writer(words_name, INT_VECTOR) as words,
        optional_writer(alignments_name, INT_VECTOR) as alignments,
    ):
        for key, result in map_in_order(decode, with_decoders, threads):
            if isinstance(result, str):
                log.warn(f"utterance {quoted(key)} is skipped: {result}")
                failed += 1
                continue
            path = result.path
            lattices.write(key, result.lattice)
            write_if_wanted(words, key, path.words)
            write_if_wanted(alignments, key, path.alignment)
            word_log.show(key, path.words)
            _log_utterance(key, result, options)
            done += 1
            frames += len(path.alignment)
            total_cost += path.cost
        failed += count_skipped()
        if not done:
            raise NnetkitError(f"{source}: no utterance was done, {failed} skipped")
    log.info(f"Done {done} utterances, failed for {failed}")
    log.info(f"Overall log-likelihood per frame is {-total_cost / frames:g} over {frames} frames.")


def _log_utterance(key: str, result: _Decoded, options: LatgenOptions) -> None:
    if not result.path.is_complete:
        log.warn(f"utterance {quoted(key)} reached no final state; writing the partial paths")
    if result.lattice_beam < options.lattice_beam:
        beam = result.lattice_beam
        log.warn(
            f"the lattice of {quoted(key)} got too big, and was pruned to a beam of {beam:.3g}"
        )
    frames = len(result.path.alignment)
    per_frame = -result.path.cost / frames
    log.info(f"Log-like per frame for utterance {key} is {per_frame:g} over {frames} frames.")
