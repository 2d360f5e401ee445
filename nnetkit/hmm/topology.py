"""The HMM topology at the head of a transition model."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nnetkit.base.errors import quoted
from nnetkit.io.matrices import unexpected
from nnetkit.io.tokens import Reader, Writer

NO_PDF = -1
_MAX_PHONE = 2**24
_TWO_PDF_CLASSES = -1  # in binary, stands before the entry count


class HmmState(NamedTuple):
    forward_pdf_class: int
    self_loop_pdf_class: int
    transitions: list[tuple[int, float]]  # next state and probability


@dataclass
class Topology:
    entries: list[list[HmmState]]
    entry_of_phone: dict[int, int]

    @property
    def is_hmm(self) -> bool:
        """Whether each state has one pdf. In chain models a self-loop has its own."""
        return all(
            state.forward_pdf_class == state.self_loop_pdf_class
            for entry in self.entries
            for state in entry
        )

    @classmethod
    def read(cls, reader: Reader) -> Topology:
        if not reader.accept("<Topology>"):
            raise unexpected(reader, "a topology")
        topology = cls(*(_read_binary(reader) if reader.binary else _read_text(reader)))
        if not topology.entries:
            raise reader.error("the topology is empty")
        if set(topology.entry_of_phone.values()) != set(range(len(topology.entries))):
            raise reader.error("the topology has an entry without phones, or a phone without one")
        for entry in topology.entries:
            if any(not 0 <= to < len(entry) for state in entry for to, _ in state.transitions):
                raise reader.error("the topology has a transition to a state that does not exist")
        return topology

    def write(self, writer: Writer) -> None:
        writer.token("<Topology>")
        writer.newline()
        if writer.binary:
            self._write_binary(writer)
        else:
            self._write_text(writer)
        writer.token("</Topology>")
        writer.newline()

    def _write_binary(self, writer: Writer) -> None:
        phones = sorted(self.entry_of_phone)
        table = np.full(phones[-1] + 1, -1, np.int32)
        table[phones] = [self.entry_of_phone[phone] for phone in phones]
        writer.int_vector(np.array(phones, np.int32))
        writer.int_vector(table)
        is_hmm = self.is_hmm
        if not is_hmm:
            writer.int(_TWO_PDF_CLASSES)
        writer.int(len(self.entries))
        for entry in self.entries:
            writer.int(len(entry))
            for state in entry:
                writer.int(state.forward_pdf_class)
                if not is_hmm:
                    writer.int(state.self_loop_pdf_class)
                writer.int(len(state.transitions))
                for to, probability in state.transitions:
                    writer.int(to)
                    writer.float(probability)

    def _write_text(self, writer: Writer) -> None:
        is_hmm = self.is_hmm
        phones: list[list[str]] = [[] for _ in self.entries]
        for phone, index in sorted(self.entry_of_phone.items()):
            phones[index].append(str(phone))
        for entry, its_phones in zip(self.entries, phones):
            for line in (["<TopologyEntry>"], ["<ForPhones>"], its_phones, ["</ForPhones>"]):
                writer.token(*line)
                writer.newline()
            for number, state in enumerate(entry):
                writer.token("<State>", str(number))
                if state.forward_pdf_class != NO_PDF:
                    writer.token("<PdfClass>" if is_hmm else "<ForwardPdfClass>")
                    writer.int(state.forward_pdf_class)
                    if not is_hmm:
                        writer.token("<SelfLoopPdfClass>", str(state.self_loop_pdf_class))
                for to, probability in state.transitions:
                    writer.token("<Transition>", str(to))
                    writer.float(probability)
                writer.token("</State>")
                writer.newline()
            writer.token("</TopologyEntry>")
            writer.newline()


def _read_binary(reader: Reader) -> tuple[list[list[HmmState]], dict[int, int]]:
    phones, table = reader.int_vector(), reader.int_vector()
    if not all(0 < phone < len(table) for phone in phones):
        raise reader.error("the topology lists a phone that its table lacks")
    count = reader.int()
    is_hmm = count != _TWO_PDF_CLASSES

    def read_state() -> HmmState:
        forward = reader.int()
        self_loop = forward if is_hmm else reader.int()
        transitions = [(reader.int(), reader.float()) for _ in range(reader.int())]
        return HmmState(forward, self_loop, transitions)

    count = count if is_hmm else reader.int()
    entries = [[read_state() for _ in range(reader.int())] for _ in range(count)]
    reader.expect("</Topology>")
    return entries, {int(phone): int(table[phone]) for phone in phones}


def _read_text(reader: Reader) -> tuple[list[list[HmmState]], dict[int, int]]:
    entries: list[list[HmmState]] = []
    entry_of_phone: dict[int, int] = {}
    while not reader.accept("</Topology>"):
        reader.expect("<TopologyEntry>", "<ForPhones>")
        while not reader.accept("</ForPhones>"):
            phone = reader.int()
            if not 0 < phone <= _MAX_PHONE or phone in entry_of_phone:
                raise reader.error(f"phone {phone} is listed twice, or not from 1 to {_MAX_PHONE}")
            entry_of_phone[phone] = len(entries)
        states: list[HmmState] = []
        while not reader.accept("</TopologyEntry>"):
            reader.expect("<State>")
            if (number := reader.token()) != str(len(states)):
                raise reader.error(f"expected state {len(states)}, found {quoted(number)}")
            states.append(_read_text_state(reader))
        entries.append(states)
    return entries, entry_of_phone


def _read_text_state(reader: Reader) -> HmmState:
    forward = self_loop = NO_PDF
    if reader.accept("<PdfClass>"):
        forward = self_loop = reader.int()
    elif reader.accept("<ForwardPdfClass>"):
        forward = reader.int()
        reader.expect("<SelfLoopPdfClass>")
        self_loop = reader.int()
    transitions = []
    while reader.accept("<Transition>"):
        transitions.append((reader.int(), reader.float()))
    reader.expect("</State>")
    return HmmState(forward, self_loop, transitions)
