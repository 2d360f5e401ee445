"""Finds what graphs are made from in a model's folder: its tree, its phones and a lexicon."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nnetkit.asr.folder import ModelFolder
from nnetkit.asr.graph_folder import GraphInputs
from nnetkit.asr.kaldi_files import stated_subsampling_factor
from nnetkit.base import log
from nnetkit.base.errors import NnetkitError, UsageError, quoted
from nnetkit.base.options import option
from nnetkit.fst.fst import Fst
from nnetkit.fst.reading import load_fst
from nnetkit.fst.symbols import read_symbols
from nnetkit.graph.hmms import HmmSet, PdfMap, needs_tree
from nnetkit.graph.lexicon import read_lexicon
from nnetkit.graph.lexicon_fst import Pause
from nnetkit.graph.phones import PhoneSet, numbered_phones
from nnetkit.hmm.transitions import TransitionModel, read_transition_model
from nnetkit.hmm.tree import Tree
from nnetkit.io.files import commands_off
from nnetkit.io.text import read_text
from nnetkit.io.tokens import read_object
from nnetkit.lattice.word_files import read_word_boundaries
from nnetkit.lm.grammar import KnownWords, grammar_fst, renumbered
from nnetkit.lm.mixing import with_addition
from nnetkit.lm.phrases import phrase_fst

_LEXICONS = ("lexiconp.txt", "lexicon.txt")


@dataclass
class InputOptions:
    lexicon: str = option("", "Words and their phones, if not in the folder's lexicon.txt")
    extra_lexicon: str = option("", "More words or pronunciations, to add to those")
    tree: str = option("", "The model's tree, if it is not beside the model")
    phones: str = option("", "The model's phones.txt, if it is not in the folder")
    silence_phone: str = option("", "The phone of a pause; else the folder's, SIL, or the first")
    sil_prob: float = option(0.5, "Probability of a pause after each word and before the first")
    transition_scale: float = option(1.0, "Weight of the HMMs' transitions, but for self-loops")
    self_loop_scale: float = option(-1.0, "Weight of those; -1 is 1 for a chain model, else 0.1")

    def check(self) -> None:
        if not 0 <= self.sil_prob < 1:
            raise UsageError("--sil-prob must be at least 0 and less than 1")
        if not (0 <= self.transition_scale < 1e6 and -1 <= self.self_loop_scale < 1e6):
            raise UsageError("--transition-scale and --self-loop-scale cannot be negative")


@dataclass
class GrammarOptions:
    lm: str = option("", "The language model: an ARPA file, or sentences or phrases, one a line")
    add: str = option("", "Sentences or phrases to add to that, or to the folder's own Gr.fst")
    add_share: float = option(0.1, "The probability of those, beside the model's unigrams")
    skip_missing_words: bool = option(False, "Leave out words that the lexicon lacks, and warn")

    def addition(self, words: KnownWords, base: Fst, new_words: list[int]) -> Fst | None:
        """A model of the sentences. A new word that would be in no model is a phrase in it."""
        sentences = grammar_fst(self.add, words) if self.add else None
        used = [each.arcs()["output"] for each in (base, sentences) if each]
        unused = np.setdiff1d(new_words, np.concatenate(used)).tolist() if new_words else []
        if not unused:
            return sentences
        phrases = phrase_fst([word] for word in unused)
        return with_addition(sentences, phrases, 1) if sentences else phrases


def _first(folder: ModelFolder, *names: str) -> str | None:
    """All graphs of a model have the same phones, so any of them may tell."""
    places = (".", "graph", "graph*", "lang", "data/lang")
    patterns = [f"{place}/{name}" for place in places for name in names]
    paths = (p for each in folder.nearby for glob in patterns for p in sorted(each.glob(glob)))
    return next((str(path) for path in paths if path.is_file()), None)


def uses_lookahead_graph(folder: ModelFolder, options: InputOptions) -> bool:
    """Whether the folder's HCLr.fst must stand in for a lexicon and a tree."""
    has_own = _first(folder, *_LEXICONS) and (options.tree or _first(folder, "tree"))
    if options.lexicon or options.extra_lexicon or has_own:
        return False
    return lookahead_file(folder) is not None


def lookahead_file(folder: ModelFolder) -> Path | None:
    """The folder's HCLr.fst, if that is what it decodes with."""
    graph = Path(folder.options.graph or _first(folder, "HCLG.fst", "HCLr.fst") or "")
    return graph if graph.name in ("HCLr.fst", "HCL.fst") else None


def has_lexicon(folder: ModelFolder, options: InputOptions) -> bool:
    return bool(options.lexicon or _first(folder, *_LEXICONS))


def phone_names(folder: ModelFolder, options: InputOptions) -> dict[int, str]:
    """Without the marks of position. It is empty if no file tells."""
    if not (path := options.phones or _first(folder, "phones.txt")):
        return {}
    model = read_model(folder)
    try:
        phones = _read_phones(path, model, folder)
    except NnetkitError as problem:
        if options.phones:
            raise
        log.warn(f"{problem}. So phones go by their numbers")
        return {}
    return {number: phones.base_of(number) for number in phones.names}


def own_language_model(folder: ModelFolder) -> str | None:
    """The folder notes it as missing if there is none."""
    found = _first(folder, "Gr.fst", "G.fst", "rescore/G.fst")
    if not found:
        folder.missing.append("Gr.fst or G.fst, the language model to add to (--lm names one)")
    return found


def read_own_language_model(path: str, folder: ModelFolder, words: KnownWords) -> Fst:
    model, beside = load_fst(path, allow_commands=False), Path(path).with_name("words.txt")
    table = model.output_symbols
    if not table:
        name = str(beside) if beside.is_file() else _first(folder, "words.txt")
        if not name:
            raise NnetkitError(f"{folder.root} lacks words.txt, which names the words of {path}")
        table = read_symbols(name, allow_commands=False)
    return renumbered(model, table, path, words)


def load_inputs(folder: ModelFolder, options: InputOptions) -> GraphInputs:
    options.check()
    model = read_model(folder)
    phones_file = options.phones or _first(folder, "phones.txt")
    lexicon_file = options.lexicon or _first(folder, *_LEXICONS)
    if not (options.tree or _first(folder, "tree")) and needs_tree(model):
        folder.missing.append("tree, which gives each phone's pdfs (--tree names one)")
    if not phones_file:
        folder.missing.append("phones.txt (--phones names one)")
    if not lexicon_file:
        folder.missing.append("lexicon.txt (--lexicon names one)")
    folder.check_complete()
    assert phones_file and lexicon_file
    hmms = hmm_set(folder, options, model, own_tree(folder, options, model))
    phones = _read_phones(phones_file, model, folder)
    lexicon = read_lexicon([lexicon_file, *filter(None, [options.extra_lexicon])], phones)
    pause = pause_of(folder, options, phones)
    log.info(
        f"Using {len(lexicon.words)} words of {lexicon.source}, the silence phone "
        f"{quoted(phones.names[pause.phone])} and "
        f"--self-loop-scale={_self_loop_scale(folder, options, model):g}"
    )
    return GraphInputs(hmms, phones, lexicon, pause)


def read_model(folder: ModelFolder) -> TransitionModel:
    if not folder.model:
        folder.check_complete()
    with commands_off():  # nothing in a model's folder may run a command
        return read_transition_model(str(folder.model))


def own_tree(folder: ModelFolder, options: InputOptions, model: TransitionModel) -> Tree | None:
    path = options.tree or _first(folder, "tree")
    with commands_off():
        return read_tree(path, model, str(folder.model)) if path else None


def deployed_phones(folder: ModelFolder, options: InputOptions, model: TransitionModel) -> PhoneSet:
    """Many deployed folders lack phones.txt or have another model's, and numbers must serve."""
    path = options.phones or _first(folder, "phones.txt")
    boundaries = _first(folder, "phones/word_boundary.int", "word_boundary.int")
    positions = read_word_boundaries(boundaries, allow_commands=False) if boundaries else {}
    try:
        if not path:
            raise NnetkitError(f"{folder.root} lacks phones.txt (--phones names one)")
        return _read_phones(path, model, folder)
    except NnetkitError as problem:
        if options.phones or positions.keys() != model.topology.entry_of_phone.keys():
            raise
        log.warn(f"{problem}. So phones go by their numbers, as nnet-pronounce shows them")
        return numbered_phones(positions, str(boundaries))


def _read_phones(path: str, model: TransitionModel, folder: ModelFolder) -> PhoneSet:
    phones = PhoneSet(read_symbols(path, allow_commands=False))
    if differing := phones.names.keys() ^ model.topology.entry_of_phone.keys():
        raise NnetkitError(
            f"{path} does not belong to {folder.model}: only one of them has a phone "
            f"number {min(differing)}"
        )
    return phones


def pause_of(folder: ModelFolder, options: InputOptions, phones: PhoneSet) -> Pause:
    stated = _first(folder, "phones/optional_silence.txt")
    name = options.silence_phone or (read_text(stated).strip() if stated else "")
    return Pause(phones.pause(name), options.sil_prob)


def hmm_set(
    folder: ModelFolder, options: InputOptions, model: TransitionModel, tree: PdfMap | None
) -> HmmSet:
    return HmmSet(model, tree, options.transition_scale, _self_loop_scale(folder, options, model))


def _self_loop_scale(folder: ModelFolder, options: InputOptions, model: TransitionModel) -> float:
    if options.self_loop_scale >= 0:
        return options.self_loop_scale
    factor = stated_subsampling_factor(folder.model_folder) or 1
    return 1.0 if factor > 1 or not model.topology.is_hmm else 0.1


def read_tree(path: str, model: TransitionModel, model_name: str) -> Tree:
    with read_object(path) as reader:
        tree = Tree.read(reader)
    if tree.num_pdfs != model.num_pdfs:
        raise NnetkitError(
            f"{path} does not belong to {model_name}: it has {tree.num_pdfs} pdfs, and the "
            f"model has {model.num_pdfs}"
        )
    return tree
