"""Writes a graph's folder, with the files that Kaldi's decoders and Vosk look for in it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from nnetkit.fst.fst import Fst
from nnetkit.fst.writing import write_fst
from nnetkit.graph.hmms import HmmSet
from nnetkit.graph.lexicon import Lexicon
from nnetkit.graph.lexicon_fst import Pause
from nnetkit.graph.phones import PhoneSet
from nnetkit.io.files import open_output
from nnetkit.io.publishing import outputs_withheld
from nnetkit.io.text import encode_text


class GraphInputs(NamedTuple):
    """All that a graph is made from, but for its language model."""

    hmms: HmmSet
    phones: PhoneSet
    lexicon: Lexicon
    pause: Pause


def write_graph_folder(folder: Path, graph: Fst, inputs: GraphInputs) -> None:
    (folder / "phones").mkdir(exist_ok=True)
    with outputs_withheld():  # a graph is of no use with the words of another
        with open_output(str(folder / "HCLG.fst"), allow_commands=False) as stream:
            write_fst(stream, graph)
        write_lines(folder / "num_pdfs", [inputs.hmms.model.num_pdfs])
        for name, lines in lexicon_tables(inputs.phones, inputs.lexicon, inputs.pause):
            write_lines(folder / name, lines)


def write_lines(path: Path, lines: Iterable[object]) -> None:
    with open_output(str(path), allow_commands=False) as stream:
        stream.write(encode_text("".join(f"{line}\n" for line in lines)))


def lexicon_tables(
    phones: PhoneSet, lexicon: Lexicon, pause: Pause
) -> Iterator[tuple[str, Iterable[object]]]:
    """The small files that mkgraph.sh leaves beside a graph."""
    words = ["<eps>", *lexicon.words.values(), "#0", "<s>", "</s>"]
    yield "words.txt", (f"{word} {number}" for number, word in enumerate(words))
    yield "phones.txt", (f"{name} {number}" for number, name in phones.table.names.items())
    yield "phones/silence.csl", [":".join(map(str, phones.silences(pause.phone)))]
    yield "phones/optional_silence.txt", [phones.names[pause.phone]]
    yield "phones/optional_silence.int", [pause.phone]
    if phones.has_positions:
        yield "phones/word_boundary.int", (f"{n} {phones.position_of(n)}" for n in phones.names)
    entries: list[tuple[int, tuple[int, ...]]] = [(0, (pause.phone,))]
    entries += [(word, each) for word, known in lexicon.pronunciations.items() for each in known]
    yield "phones/align_lexicon.int", (" ".join(map(str, (w, w, *each))) for w, each in entries)
