"""What a chain model's outputs mean: its phones, the tree that gives their pdfs, and its words."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nnetkit.base import log
from nnetkit.base.errors import NnetkitError
from nnetkit.fst.symbols import Symbols, read_symbols
from nnetkit.graph.lexicon import Lexicon, phones_in_lexicon, read_lexicon
from nnetkit.graph.phones import PhoneSet
from nnetkit.graph.transcript import sample_phones
from nnetkit.hmm.flat_start import Tying, biphone_tree, chain_topology
from nnetkit.hmm.positions import POSITION_OF_SUFFIX
from nnetkit.hmm.transitions import TransitionModel, read_transition_model
from nnetkit.hmm.tree import Tree, new_transition_model
from nnetkit.io.tokens import read_object, write_object
from nnetkit.recipe.records import write_text
from nnetkit.recipe.run_folder import RunFolder

_JOINED_TRANSCRIPTS = 3
_MOST_NAMED = 10


@dataclass
class ChainUnits:
    phones: PhoneSet
    lexicon: Lexicon
    tree: Tree
    transitions: TransitionModel

    @classmethod
    def read(cls, model: Path, tree_file: Path, phones_file: Path, lexicon: Path) -> ChainUnits:
        transitions = read_transition_model(os.fspath(model))
        phones = PhoneSet(read_symbols(os.fspath(phones_file), allow_commands=False))
        with read_object(os.fspath(tree_file), allow_commands=False) as reader:
            tree = Tree.read(reader)
        if tree.num_pdfs != transitions.num_pdfs:
            raise NnetkitError(f"{tree_file} does not belong to {model}: their pdfs differ")
        if phones.names.keys() != transitions.topology.entry_of_phone.keys():
            raise NnetkitError(f"{phones_file} does not belong to {model}: their phones differ")
        return cls(phones, read_lexicon([os.fspath(lexicon)], phones), tree, transitions)

    @classmethod
    def of_run(cls, folder: RunFolder) -> ChainUnits:
        names = ("0.trans_mdl", "tree", "phones.txt", "lexicon.txt")
        return cls.read(*(folder / name for name in names))

    def write(self, folder: RunFolder) -> None:
        """All but the lexicon, which is kept as the user wrote it."""
        names = self.phones.table.names
        write_text(folder / "phones.txt", "".join(f"{name} {n}\n" for n, name in names.items()))
        for name, part in (("tree", self.tree), ("0.trans_mdl", self.transitions)):
            with write_object(os.fspath(folder / name), True, allow_commands=False) as writer:
                part.write(writer)


def new_phones(lexicon: str) -> PhoneSet:
    """Silence, and each phone of the lexicon in its four places in a word, for word times."""
    bases = phones_in_lexicon(lexicon)
    silence = next((base for base in bases if base.lower() == "sil"), "SIL")
    ordered = [silence, *(base for base in bases if base != silence)]
    names = ["<eps>", silence, *(base + mark for base in ordered for mark in POSITION_OF_SUFFIX)]
    return PhoneSet(Symbols(dict(enumerate(names)), f"the phones of {lexicon}"))


def warn_of_unheard_phones(
    phones: PhoneSet, lexicon: Lexicon, transcripts: Sequence[list[int]]
) -> None:
    """They are often slips, such as `ah` or `AH0` in lines from another lexicon."""
    words = {word for transcript in transcripts for word in transcript}
    words.add(lexicon.find("<unk>") or 0)  # which is not meant to be recognized
    heard = {phones.base_of(phones.pause())}
    word_with_phone: dict[str, str] = {}
    for word, pronunciations in lexicon.pronunciations.items():
        bases = {phones.base_of(phone) for each in pronunciations for phone in each}
        word_with_phone |= dict.fromkeys(bases, lexicon.words[word])
        if word in words:
            heard |= bases
    if unheard := sorted(word_with_phone.keys() - heard):
        named = ", ".join(f"{base} (in {word_with_phone[base]})" for base in unheard[:_MOST_NAMED])
        log.warn(
            f"no transcript has {len(unheard)} of the phones in {lexicon.source}, so the model "
            f"cannot learn them: {named}"
        )


def sampled_phones(
    transcripts: Sequence[list[int]],
    lexicon: Lexicon,
    silence: int,
    joins: bool,
    rng: np.random.Generator,
) -> list[list[int]]:
    """A guess at what is spoken, with random pronunciations and pauses, in place of alignments.

    If training joins utterances, the tree and the denominator must know the phones that then meet.
    """
    sentences = list(transcripts)
    if joins:
        shuffled = [sentences[number] for number in rng.permutation(len(sentences))]
        for first in range(0, len(shuffled), _JOINED_TRANSCRIPTS):
            group = shuffled[first : first + _JOINED_TRANSCRIPTS]
            sentences.append([word for transcript in group for word in transcript])
    return [
        sample_phones([lexicon.pronunciations[word] for word in words], silence, rng)
        for words in sentences
    ]


def new_units(
    phones: PhoneSet, lexicon: Lexicon, sequences: list[list[int]], min_biphone_count: int
) -> ChainUnits:
    """A phone has the same pdfs at each place in a word, and others after each frequent phone."""
    forms_of_base = defaultdict(list)
    for phone in phones.names:
        forms_of_base[phones.base_of(phone)].append(phone)
    phone_sets = list(forms_of_base.values())
    topology = chain_topology(phones.names)
    tying = Tying.of_sequences(sequences, phone_sets, min_biphone_count, min_monophone_count=0)
    tree = biphone_tree(topology, phone_sets, [phones.pause()], tying)
    return ChainUnits(phones, lexicon, tree, new_transition_model(tree, topology))
