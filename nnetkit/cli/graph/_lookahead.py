"""The work of nnet-make-graph on a folder with HCLr.fst and Gr.fst."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from pathlib import Path

from nnetkit.asr.folder import ModelFolder
from nnetkit.asr.lookahead_folder import LookaheadGraph
from nnetkit.base import log
from nnetkit.base.errors import NnetkitError, quoted
from nnetkit.cli.graph._inputs import (
    GrammarOptions,
    InputOptions,
    deployed_phones,
    hmm_set,
    own_tree,
    pause_of,
    read_model,
)
from nnetkit.fst.fst import Fst
from nnetkit.graph.hmms import PdfMap, needs_tree
from nnetkit.graph.lexicon import Lexicon, Pronunciations, read_lexicon
from nnetkit.graph.lookahead import with_new_words
from nnetkit.graph.phones import PhoneSet
from nnetkit.graph.recovery import RecoveredTree, pronunciations_in
from nnetkit.hmm.transitions import TransitionModel
from nnetkit.lm.grammar import KnownWords, grammar_fst
from nnetkit.lm.mixing import with_addition

_MOST_NAMED = 5


def change_lookahead_graph(
    folder: ModelFolder, hcl_file: Path, target: Path, options: GrammarOptions, inputs: InputOptions
) -> None:
    if (target / "HCLG.fst").exists():
        raise NnetkitError(f"{target / 'HCLG.fst'} would hide the new graph; name another folder")
    graph = LookaheadGraph(hcl_file, folder)
    spoken: dict[int, Pronunciations] = {}  # what HCL is to gain, by the words' numbers
    dictionary = None
    if inputs.extra_lexicon or inputs.lexicon:
        model = read_model(folder)
        phones = deployed_phones(folder, inputs, model)
        pause = pause_of(folder, inputs, phones)
        if inputs.extra_lexicon:
            spelling = _PhonesOrWords(phones, graph, model, pause.phone)
            spoken = _all_entries(read_lexicon([inputs.extra_lexicon], spelling), graph)
        if inputs.lexicon:
            dictionary = read_lexicon([inputs.lexicon], phones)

    def find(typed: str) -> int | None:
        """Of --lexicon, only the words that are wanted are added."""
        if not graph.find(typed) and dictionary and (entry := dictionary.find(typed)):
            spoken[graph.add_word(dictionary.words[entry])] = dictionary.pronunciations[entry]
        return graph.find(typed)

    advice = "; give a pronunciation with --extra-lexicon, or give --skip-missing-words"
    words = KnownWords(find, not options.skip_missing_words, str(hcl_file), advice)
    grammar = graph.with_labels(grammar_fst(options.lm, words)) if options.lm else graph.grammar
    addition = options.addition(words, grammar, [] if options.lm else list(spoken))
    if addition:
        grammar = with_addition(grammar, graph.with_labels(addition), options.add_share)
    if not grammar.check().output:
        raise NnetkitError(f"the language model has no word of {hcl_file}")

    hcl = graph.hcl
    if spoken:
        tree = own_tree(folder, inputs, model) or _recovered_tree(folder, hcl, model, phones)
        by_label = {graph.label_of(number): each for number, each in spoken.items()}
        hcl = with_new_words(hcl, hmm_set(folder, inputs, model, tree), by_label, pause)
        if isinstance(tree, RecoveredTree) and tree.guessed:
            _report_guesses(tree, phones)
    graph.write(target, hcl, grammar)
    log.info(f"Wrote {target / hcl_file.name} and its G, with {len(spoken)} words to pronounce")


class _PhonesOrWords(PhoneSet):
    """Also takes a pronunciation such as `= net kit`, which names words that the graph knows."""

    def __init__(
        self, phones: PhoneSet, graph: LookaheadGraph, model: TransitionModel, pause: int
    ) -> None:
        super().__init__(phones.table)
        self._graph, self._model, self._pause = graph, model, pause
        self._of_known_word = cache(self._shortest_pronunciation)

    def of_word(self, typed: Sequence[str]) -> tuple[int, ...]:
        if typed[0] != "=" or len(typed) == 1 or self.find_base("="):
            return super().of_word(typed)
        phones = [phone for word in typed[1:] for phone in self._of_known_word(word)]
        return super().of_word([self.base_of(phone) for phone in phones])

    def _shortest_pronunciation(self, word: str) -> tuple[int, ...]:
        graph, number = self._graph, self._graph.find(word) or 0
        if not number:
            raise NnetkitError(f"{graph.hcl_file} lacks {quoted(word)}")
        found = pronunciations_in(graph.hcl, self._model, graph.label_of(number), self._pause)
        if not found:
            raise NnetkitError(f"{graph.hcl_file} has no path for {quoted(word)}")
        return min(found, key=len)


def _all_entries(lexicon: Lexicon, graph: LookaheadGraph) -> dict[int, Pronunciations]:
    """Words that start alike get neighbouring numbers, which keeps the lookahead data small."""
    order = sorted(lexicon.words, key=lambda entry: min(lexicon.pronunciations[entry]))
    return {graph.add_word(lexicon.words[entry]): lexicon.pronunciations[entry] for entry in order}


def _recovered_tree(
    folder: ModelFolder, hcl: Fst, model: TransitionModel, phones: PhoneSet
) -> PdfMap | None:
    try:
        return RecoveredTree(hcl, model, phones) if needs_tree(model) else None
    except NnetkitError as reason:
        raise NnetkitError(
            f"{folder.root} lacks tree (--tree names one), which new words need. It cannot be read "
            f"back from the graph, as {reason}. Sentences of known words need no tree"
        ) from None


def _report_guesses(tree: RecoveredTree, phones: PhoneSet) -> None:
    names = {0: "(start)", **phones.names}
    pairs = [f"{names[left]} {names[phone]}" for left, phone in tree.guessed]
    log.warn(
        f"No word of the model has {len(pairs)} of the pairs of phones that the new words need, "
        f"such as {', '.join(pairs[:_MOST_NAMED])}. Similar pairs stand in; --tree would be exact"
    )
