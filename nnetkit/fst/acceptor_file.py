"""OpenFst's `vector` and `compact_acceptor` files, and Kaldi's text form of them."""

from __future__ import annotations

import struct

import numpy as np

from nnetkit.base.errors import NnetkitError, quoted
from nnetkit.fst.acceptor import Acceptor
from nnetkit.io.files import input_name, open_input
from nnetkit.io.matrices import unexpected
from nnetkit.io.numbers import shown
from nnetkit.io.tokens import Reader, Writer

MAX_TEXT_STATES = 1 << 24

_WHAT = "an FST"
_MAGIC = struct.pack("<i", 2125659606)
_SIZES = struct.Struct("<iiQqqq")  # version, flags, properties, start, states, arcs
_STATE = struct.Struct("<fq")  # final cost, arcs
_ARC = np.dtype([("label", "<i4"), ("output", "<i4"), ("cost", "<f4"), ("target", "<i4")])
_COMPACT_ARC = np.dtype([("label", "<i4"), ("cost", "<f4"), ("target", "<i4")])
_FINAL = -1  # the label and target of a compact arc that stands for a final cost


def _read_name(reader: Reader) -> str:
    size = int.from_bytes(reader.take(4, _WHAT), "little")
    if size > 1 << 16:
        raise reader.error("the FST's header is damaged")
    return reader.take(size, _WHAT).decode(errors="replace")


def _skip_symbols(reader: Reader) -> None:
    reader.take(4, _WHAT)
    _read_name(reader)
    for _ in range(int.from_bytes(reader.take(16, _WHAT)[8:], "little")):
        _read_name(reader)
        reader.take(8, _WHAT)


def _read_vector(reader: Reader, start: int, states: int) -> Acceptor:
    finals: list[float] = []
    counts, data = [], []
    while len(finals) < states or (states < 0 and reader.peek(1)):
        final, count = _STATE.unpack(reader.take(_STATE.size, _WHAT))
        if not 0 <= count < 1 << 27:
            raise reader.error(f"a state of the FST has {count} arcs; the file is damaged")
        finals.append(final)
        counts.append(count)
        data.append(reader.take(count * _ARC.itemsize, _WHAT))
    arcs, sources = np.frombuffer(b"".join(data), _ARC), np.arange(len(counts)).repeat(counts)
    return Acceptor.from_arcs(start, finals, sources, arcs["target"], arcs["label"], arcs["cost"])


def _read_compact(reader: Reader, start: int, states: int, properties: int) -> Acceptor:
    starts = reader.array(np.uint32, states + 1, _WHAT).astype(np.int64)
    counts = np.diff(starts)
    if starts[0] or (counts < 0).any():
        raise reader.error("the FST's table of states is damaged")
    items = reader.array(_COMPACT_ARC, int(starts[-1]), _WHAT)
    sources, is_final = np.arange(states, dtype=np.int32).repeat(counts), items["label"] == _FINAL
    finals = np.full(states, np.inf, np.float32)
    finals[sources[is_final]] = items["cost"][is_final]
    targets, labels, costs = (items[name][~is_final] for name in ("target", "label", "cost"))
    return Acceptor(start, finals, sources[~is_final], targets, labels, costs, properties)


def _read_binary(reader: Reader) -> Acceptor:
    if reader.peek(4) != _MAGIC:
        raise unexpected(reader, _WHAT)
    reader.skip(4)
    kind, arc_type = _read_name(reader), _read_name(reader)
    _, flags, properties, start, states, _ = _SIZES.unpack(reader.take(_SIZES.size, _WHAT))
    if arc_type != "standard" or kind not in ("vector", "compact_acceptor"):
        raise reader.error(
            f"the FST has type {quoted(kind)} and arcs {quoted(arc_type)}; "
            "it must be a vector FST with standard arcs (see fstconvert)"
        )
    for bit in (1, 2):
        if flags & bit:
            _skip_symbols(reader)
    if not (-1 if kind == "vector" else 0) <= states < 1 << 31:
        raise reader.error(f"the FST has {states} states; the file is damaged")
    if kind == "vector":
        return _read_vector(reader, start, states)
    return _read_compact(reader, start, states, properties)


def _read_text(reader: Reader) -> Acceptor:
    """Lines of `from to label label [cost]` or `state [cost]`, between two empty ones."""
    arcs, finals, states = [], {}, []
    reader.skip_space()
    while words := (line := reader.until(b"\n")[0]).split():
        try:
            size = 4 if len(words) > 2 else 1
            numbers = [int(word) for word in words[:size]]
            (cost,) = [float(word) for word in words[size:]] or [0.0]
            if len(numbers) != size or not 0 <= min(numbers) <= max(numbers) < MAX_TEXT_STATES:
                raise ValueError
        except ValueError:
            raise reader.error(f"expected a line of an FST, found {shown(line)}") from None
        states += numbers[:2]
        if size == 1:
            finals[numbers[0]] = cost
        else:
            arcs.append((*numbers[:3], cost))
    if not states:
        raise reader.ended(_WHAT)
    final_costs = np.full(max(states) + 1, np.inf)
    final_costs[list(finals)] = list(finals.values())
    with np.errstate(over="ignore"):
        return Acceptor.from_arcs(states[0], final_costs, *np.array(arcs).reshape(-1, 4).T)


def read_acceptor(reader: Reader) -> Acceptor:
    """Only the input labels are kept."""
    graph = _read_binary(reader) if reader.binary else _read_text(reader)
    targets, states = graph.targets, graph.num_states
    if not 0 <= graph.start < states:
        raise reader.error("the FST is empty, or has no start state")
    if targets.size and not 0 <= targets.min() <= targets.max() < states:
        raise reader.error("an arc of the FST leads to a state that it does not have")
    if not ((graph.costs > -np.inf).all() and (graph.final_costs > -np.inf).all()):
        raise reader.error("the FST has a cost that is NaN or minus infinity")
    return graph


def load_acceptor(rxfilename: str, allow_commands: bool = True) -> Acceptor:
    """A file that OpenFst wrote, such as den.fst."""
    with open_input(rxfilename, allow_commands) as stream:
        reader = Reader(stream, True, input_name(rxfilename))
        if not (head := reader.peek(512)).startswith(_MAGIC):
            from nnetkit.io.identify import identify

            what = identify(head) or "something else (fstcompile converts a graph in text form)"
            raise NnetkitError(f"{reader.source}: expected an FST, but this file is {what}")
        return read_acceptor(reader)


def _properties(graph: Acceptor) -> int:
    """OpenFst has a pair of bits, yes and no, for each fact. With neither it is unknown."""
    sources, targets, labels = graph.sources, graph.targets, graph.labels
    states, finals = graph.num_states, np.flatnonzero(graph.final_costs < np.inf)
    loops, forward = sources == targets, bool((sources <= targets).all())
    unique = np.unique(sources.astype(np.int64) << 32 | labels).size == labels.size
    in_order = ((np.diff(labels) >= 0) | (np.diff(sources) > 0)).all()
    is_string = finals.tolist() == [states - 1] and np.array_equal(targets, np.arange(1, states))
    facts = {
        16: True,
        **dict.fromkeys((18, 20), unique),
        **dict.fromkeys((22, 24, 26), not labels.all()),
        **dict.fromkeys((28, 30), in_order),
        32: graph.costs.any() or graph.final_costs[finals].any(),
        38: forward and not loops.any(),
        40: len(graph.reached_from([graph.start])) == states,
        42: len(graph.reversed().reached_from(finals.tolist())) == states,
        44: is_string and graph.start == 0 and np.array_equal(sources, targets - 1),
    }
    if forward:  # then the only cycles are self-loops
        facts |= {34: loops.any(), 36: graph.start in sources[loops], 46: graph.costs[loops].any()}
    return 1 + sum(1 << (bit if holds else bit + 1) for bit, holds in facts.items())


def _write_compact(writer: Writer, graph: Acceptor) -> None:
    finals = np.flatnonzero(graph.final_costs < np.inf)
    items = np.full(len(finals) + len(graph.labels), _FINAL, _COMPACT_ARC)
    items["cost"] = np.concatenate((graph.final_costs[finals], graph.costs))
    items["label"][len(finals) :], items["target"][len(finals) :] = graph.labels, graph.targets
    sources = np.concatenate((finals, graph.sources))
    order = sources.argsort(kind="stable")
    starts = sources[order].searchsorted(np.arange(graph.num_states + 1)).astype("<u4")
    properties = _properties(graph) if graph.properties is None else graph.properties
    names = b"".join(struct.pack("<i", len(n)) + n for n in (b"compact_acceptor", b"standard"))
    sizes = _SIZES.pack(2, 0, properties, graph.start, graph.num_states, len(graph.labels))
    writer.bytes(_MAGIC + names + sizes + starts.tobytes() + items[order].tobytes())


def write_acceptor(writer: Writer, graph: Acceptor) -> None:
    if writer.binary:
        return _write_compact(writer, graph)

    def line(cost: float, *numbers: int) -> str:
        return "\t".join([*map(str, numbers), *([f"{cost:.7g}"] if cost else [])]) + "\n"

    lines, starts = ["\n"], graph.arc_starts
    for state in sorted(range(graph.num_states), key=lambda state: state != graph.start):
        for arc in range(starts[state], starts[state + 1]):
            label = graph.labels[arc]
            lines.append(line(graph.costs[arc], state, graph.targets[arc], label, label))
        if graph.final_costs[state] < np.inf:
            lines.append(line(graph.final_costs[state], state))
    writer.bytes("".join([*lines, "\n"]).encode())
