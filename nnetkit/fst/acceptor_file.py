"""Acceptors in files. Kaldi stores them as `compact_acceptor` FSTs, or in text form."""

from __future__ import annotations

import numpy as np

from nnetkit.fst.acceptor import Acceptor
from nnetkit.fst.header import FstProperty, Header, write_header
from nnetkit.fst.reading import COMPACT_ARC, COMPACT_FINAL, load_fst, read_fst
from nnetkit.fst.writing import write_text_fst, write_vector_fst
from nnetkit.io.files import open_output
from nnetkit.io.tokens import Reader, Writer


def read_acceptor(reader: Reader) -> Acceptor:
    return Acceptor.of_inputs(read_fst(reader))


def load_acceptor(rxfilename: str, allow_commands: bool = True) -> Acceptor:
    """A file that OpenFst wrote, such as den.fst."""
    return Acceptor.of_inputs(load_fst(rxfilename, allow_commands))


def save_acceptor(graph: Acceptor, wxfilename: str, allow_commands: bool = True) -> None:
    """As a `vector` FST, the only type that Kaldi reads den.fst and the like as."""
    with open_output(wxfilename, allow_commands) as stream:
        write_vector_fst(Writer(stream, True), graph.as_fst())


def write_acceptor(writer: Writer, graph: Acceptor) -> None:
    if writer.binary:
        _write_compact(writer, graph)
    else:
        write_text_fst(writer, graph.as_fst())


def _write_compact(writer: Writer, graph: Acceptor) -> None:
    """Each state has a run of items: its final cost if it has one, and then its arcs."""
    finals = np.flatnonzero(graph.final_costs < np.inf)
    items = np.full(len(finals) + len(graph.labels), COMPACT_FINAL, COMPACT_ARC)
    items["cost"] = np.concatenate((graph.final_costs[finals], graph.costs))
    items["label"][len(finals) :] = graph.labels
    items["target"][len(finals) :] = graph.targets
    sources = np.concatenate((finals, graph.sources))
    order = sources.argsort(kind="stable")
    run_starts = sources[order].searchsorted(np.arange(graph.num_states + 1)).astype("<u4")

    properties = _properties(graph) if graph.properties is None else graph.properties
    sizes = graph.start, graph.num_states, len(graph.labels)
    write_header(writer, Header("compact_acceptor", "standard", properties, *sizes))
    writer.bytes(run_starts.tobytes() + items[order].tobytes())


def _properties(graph: Acceptor) -> int:
    """The facts that OpenFst would note in the header, so that the file equals Kaldi's."""
    sources, targets, labels = graph.sources, graph.targets, graph.labels
    num_states, finals = graph.num_states, np.flatnonzero(graph.final_costs < np.inf)
    is_self_loop = sources == targets
    never_goes_back = (sources <= targets).all()
    is_deterministic = np.unique(sources.astype(np.int64) << 32 | labels).size == labels.size
    is_sorted = ((np.diff(labels) >= 0) | (np.diff(sources) > 0)).all()
    is_one_path = (
        graph.start == 0
        and finals.tolist() == [num_states - 1]
        and np.array_equal(targets, np.arange(1, num_states))
        and np.array_equal(sources, targets - 1)
    )
    facts = {
        FstProperty.ACCEPTOR: True,
        FstProperty.INPUT_DETERMINISTIC: is_deterministic,
        FstProperty.OUTPUT_DETERMINISTIC: is_deterministic,
        FstProperty.EPSILONS: graph.has_epsilons,
        FstProperty.INPUT_EPSILONS: graph.has_epsilons,
        FstProperty.OUTPUT_EPSILONS: graph.has_epsilons,
        FstProperty.INPUT_SORTED: is_sorted,
        FstProperty.OUTPUT_SORTED: is_sorted,
        FstProperty.WEIGHTED: graph.costs.any() or graph.final_costs[finals].any(),
        FstProperty.TOPOLOGICALLY_SORTED: never_goes_back and not is_self_loop.any(),
        FstProperty.ACCESSIBLE: len(graph.reached_from([graph.start])) == num_states,
        FstProperty.COACCESSIBLE: len(graph.reversed().reached_from(finals.tolist())) == num_states,
        FstProperty.ONE_PATH: is_one_path,
    }
    if never_goes_back:  # then the only cycles are self-loops; otherwise these stay unknown
        facts[FstProperty.CYCLIC] = is_self_loop.any()
        facts[FstProperty.CYCLIC_AT_START] = graph.start in sources[is_self_loop]
        facts[FstProperty.WEIGHTED_CYCLES] = graph.costs[is_self_loop].any()
    return FstProperty.bits(facts)
