"""A lookahead graph whose words and language model are to change, and its folder's files."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from nnetkit.asr.folder import ModelFolder
from nnetkit.asr.graph_folder import write_lines
from nnetkit.asr.vocabulary import Vocabulary
from nnetkit.base.errors import NnetkitError
from nnetkit.decode.graph import sorted_by_input
from nnetkit.fst.fst import Fst
from nnetkit.fst.reading import load_fst
from nnetkit.fst.symbols import Symbols, read_symbols
from nnetkit.fst.writing import write_fst
from nnetkit.io.files import copy_file, open_output
from nnetkit.io.publishing import outputs_withheld
from nnetkit.lm.spellings import spellings

# What lies beside a graph and holds for any words. align_lexicon.int does not.
_KEPT_FILES = (
    *("disambig_tid.int", "phones.txt", "num_pdfs", "word_boundary.int"),
    *("phones/word_boundary.*", "phones/optional_silence.*", "phones/silence.csl"),
)


class LookaheadGraph:
    """HCLr.fst and Gr.fst.

    A word has a number, under which G outputs it and the table names it, and a label, under which
    HCL outputs it and G takes it in. In most folders the two are the same.
    """

    def __init__(self, hcl_file: Path, folder: ModelFolder) -> None:
        self.hcl_file = hcl_file
        self.grammar_file = hcl_file.with_name(hcl_file.name.replace("HCL", "G"))
        needed = self.grammar_file, hcl_file.with_name("disambig_tid.int")
        folder.missing += [str(path) for path in needed if not path.is_file()]
        folder.check_complete()
        self.hcl = load_fst(str(hcl_file), allow_commands=False)
        self.grammar = load_fst(str(self.grammar_file), allow_commands=False)
        if self.grammar.reach:
            raise NnetkitError(f"{self.grammar_file} is an HCL, and not a language model")
        table = self.grammar.output_symbols
        if not table:
            words_file = folder.words(str(hcl_file), graph_has_words=False)
            folder.check_complete()
            table = read_symbols(str(words_file), allow_commands=False)
        self._table, self._vocabulary = table, Vocabulary(table, self.grammar_file)
        self._spoken_labels = set(np.unique(self.hcl.arcs()["output"]).tolist())
        self._new_words: dict[str, int] = {}
        final_label = self.hcl.reach.final_label if self.hcl.reach else 0
        highest = self.hcl.check().output, final_label, *self.grammar.check()
        self._first_new = 1 + max(*highest, max(table.names, default=0))

    def number_of(self, name: str) -> int | None:
        """None unless the word has a pronunciation."""
        if name in self._new_words:
            return self._new_words[name]
        number = self._vocabulary.number_of(name) or 0
        label = self.label_of(number)
        return number if label and label in self._spoken_labels else None

    def find(self, typed: str) -> int | None:
        """As typed is best; else case and outer punctuation do not count."""
        return next(filter(None, map(self.number_of, spellings(typed))), None)

    def add_word(self, name: str) -> int:
        """The number of the word, which gets one if it has none."""
        unused = self._first_new + len(self._new_words)
        return self.number_of(name) or self._new_words.setdefault(name, unused)

    def label_of(self, number: int) -> int:
        if number >= self._first_new:
            return number
        return int(self._vocabulary.lexicon_labels(np.array([number]))[0])

    def with_labels(self, grammar: Fst) -> Fst:
        """An acceptor of the words' numbers becomes a G for this HCL."""
        arcs = grammar.arcs().copy()
        old = (arcs["output"] > 0) & (arcs["output"] < self._first_new)
        arcs["input"][old] = self._vocabulary.lexicon_labels(arcs["output"][old])
        return Fst.from_arcs(grammar.start, grammar.states["final_cost"], grammar.sources(), arcs)

    def write(self, target: Path, hcl: Fst, grammar: Fst) -> None:
        """`target` may be the folder that the graph came from."""
        source, names = self.hcl_file.parent, self._names()
        copied = [path for pattern in _KEPT_FILES for path in sorted(source.glob(pattern))]
        (target / "phones").mkdir(parents=True, exist_ok=True)
        with outputs_withheld():  # each half is of no use without the other
            if hcl is self.hcl:
                copied.append(self.hcl_file)
            else:
                with open_output(str(target / self.hcl_file.name), False) as stream:
                    write_fst(stream, hcl)
            with open_output(str(target / self.grammar_file.name), False) as stream:
                table = Symbols(names, "words.txt")
                write_fst(stream, replace(sorted_by_input(grammar), output_symbols=table))
            write_lines(target / "words.txt", (f"{name} {n}" for n, name in names.items()))
            for path in copied if not target.samefile(source) else ():
                copy_file(path, target / path.relative_to(source))

    def _names(self) -> Mapping[int, str]:
        """A word that the table had without a pronunciation gives up its old number."""
        old = self._table.names.items()
        names = {number: name for number, name in old if name not in self._new_words}
        return names | {number: name for name, number in self._new_words.items()}
