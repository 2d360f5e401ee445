"""Kaldi's transition model, which gives meaning to the input labels of a decoding graph."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nnetkit.base.arrays import BoolArray, FloatArray, IntArray
from nnetkit.hmm.topology import Topology
from nnetkit.io.matrices import unexpected
from nnetkit.io.tokens import Reader, Writer, read_object

_BINARY_INT = np.dtype([("size", "u1"), ("value", "<i4")])


@dataclass
class TransitionModel:
    topology: Topology
    tuples: IntArray  # a row for each transition state: phone, HMM state, pdf, self-loop pdf
    log_probs: FloatArray  # for each transition id; ids start at 1

    @property
    def num_pdfs(self) -> int:
        return int(self.tuples[:, 2:].max()) + 1

    # The arrays below have a value for each transition id. Element 0 is unused.

    @cached_property
    def state_of_transition(self) -> IntArray:
        """The row in `tuples`."""
        counts = [len(targets) for targets in self._targets()]
        return np.append(0, np.repeat(np.arange(len(counts)), counts))

    @cached_property
    def is_self_loop(self) -> BoolArray:
        loops: BoolArray = self._target_of_transition == self.tuples[self.state_of_transition, 1]
        return loops

    @cached_property
    def ends_phone(self) -> BoolArray:
        """Whether it leads to the last state of its phone's HMM."""
        entries, entry_of = self.topology.entries, self.topology.entry_of_phone
        last = np.array([len(entries[entry_of[phone]]) - 1 for phone in self.tuples[:, 0].tolist()])
        ends: BoolArray = self._target_of_transition == last[self.state_of_transition]
        return ends

    @cached_property
    def pdf_of_transition(self) -> IntArray:
        return self.tuples[self.state_of_transition, 2 + self.is_self_loop]

    @cached_property
    def phone_of_transition(self) -> IntArray:
        return self.tuples[self.state_of_transition, 0]

    @cached_property
    def _target_of_transition(self) -> IntArray:
        return np.array([-1, *(to for targets in self._targets() for to in targets)])

    def _targets(self) -> list[list[int]]:
        """For each row of `tuples`, the HMM states that its transitions lead to."""
        of_entry = [
            [[to for to, _ in state.transitions] for state in entry]
            for entry in self.topology.entries
        ]
        entry_of = self.topology.entry_of_phone
        return [of_entry[entry_of[phone]][state] for phone, state in self.tuples[:, :2].tolist()]

    @classmethod
    def read(cls, reader: Reader) -> TransitionModel:
        reader.expect("<TransitionModel>")
        topology = Topology.read(reader)
        if reader.accept("<Triples>"):
            tuples = _read_rows(reader, 3)[:, [0, 1, 2, 2]]
            reader.expect("</Triples>")
        else:
            reader.expect("<Tuples>")
            tuples = _read_rows(reader, 4)
            reader.expect("</Tuples>")
        reader.expect("<LogProbs>")
        model = cls(topology, tuples, reader.vector())
        reader.expect("</LogProbs>", "</TransitionModel>")
        try:
            count = sum(map(len, model._targets()))
        except LookupError:
            raise reader.error("the transition model has a state that its topology lacks") from None
        if len(model.log_probs) != count + 1:
            raise reader.error(
                f"the transition model has {count} transitions, but probabilities for "
                f"{len(model.log_probs) - 1}"
            )
        return model

    def write(self, writer: Writer) -> None:
        name, width = ("Triples", 3) if self.topology.is_hmm else ("Tuples", 4)
        writer.token("<TransitionModel>")
        writer.newline()
        self.topology.write(writer)
        writer.token(f"<{name}>")
        _write_rows(writer, self.tuples[:, :width])
        for token in (f"</{name}>", "<LogProbs>"):
            writer.token(token)
            writer.newline()
        writer.vector(self.log_probs)
        for token in ("</LogProbs>", "</TransitionModel>"):
            writer.token(token)
            writer.newline()


def read_transition_model(rxfilename: str) -> TransitionModel:
    """The one at the start of any of Kaldi's acoustic models. The rest is not parsed."""
    with read_object(rxfilename) as reader:
        if reader.peek_token() != "<TransitionModel>":
            raise unexpected(reader, "an acoustic model (.mdl)")
        return TransitionModel.read(reader)


def _read_rows(reader: Reader, width: int) -> IntArray:
    count = reader.int()
    if count <= 0:
        raise reader.error(f"the transition model claims {count} states")
    if reader.binary:  # in one piece: a large model has over 100,000 of these integers
        fields = np.frombuffer(reader.bytes(count * width * _BINARY_INT.itemsize), _BINARY_INT)
        if (fields["size"] != 4).any():
            raise reader.error("the states of the transition model are damaged")
        values = fields["value"].astype(np.int32)
    else:
        values = np.array([reader.int() for _ in range(count * width)], np.int32)
    if values.min() < 0:
        raise reader.error("the transition model has a negative phone, state or pdf")
    return values.reshape(count, width)


def _write_rows(writer: Writer, rows: IntArray) -> None:
    writer.int(len(rows))
    writer.newline()
    if writer.binary:
        fields = np.empty(rows.shape, _BINARY_INT)
        fields["size"], fields["value"] = 4, rows
        writer.bytes(fields.tobytes())
    else:
        writer.bytes("".join(" ".join(map(str, row)) + " \n" for row in rows.tolist()).encode())
