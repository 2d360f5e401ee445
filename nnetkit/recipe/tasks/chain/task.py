"""Trains a chain model by flat-start LF-MMI (Hadian et al., 2018), which needs no alignments."""

from __future__ import annotations

import os
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from nnetkit.base import log
from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import NnetkitError, quoted
from nnetkit.decode.graph import read_graph
from nnetkit.decode.search import Decoder, SearchOptions
from nnetkit.fst.fst import Fst
from nnetkit.fst.symbols import Symbols, read_symbols
from nnetkit.graph.lexicon import Lexicon, read_lexicon
from nnetkit.graph.openfst import library
from nnetkit.io.files import copy_file
from nnetkit.lm.grammar import KnownWords, grammar_fst
from nnetkit.lm.spellings import is_punctuation, known_parts
from nnetkit.nnet.network import Nnet
from nnetkit.recipe.acoustic.corpus import TrainingUtterance
from nnetkit.recipe.acoustic.settings import folder_of_model
from nnetkit.recipe.acoustic.starting_model import is_chain_model
from nnetkit.recipe.acoustic.task import AcousticTask
from nnetkit.recipe.data_folder import DataFolder, KeyedFile
from nnetkit.recipe.run_folder import RunFolder
from nnetkit.recipe.tasks.chain import model_folder
from nnetkit.recipe.tasks.chain.minibatches import StretchedMinibatches
from nnetkit.recipe.tasks.chain.supervision import TrainingGraphs, write_denominator
from nnetkit.recipe.tasks.chain.units import (
    ChainUnits,
    new_phones,
    new_units,
    sampled_phones,
    warn_of_unheard_phones,
)
from nnetkit.train.egs.example import Example
from nnetkit.train.egs.making import end_to_end_supervision, input_ios
from nnetkit.train.egs.splitting import ContextOptions
from nnetkit.train.objectives.chain import ChainObjective, ChainOptions

_XENT_OUTPUT = "output-xent"


class ChainTask(AcousticTask):
    """Labels are the numbers of the lexicon's words."""

    name = "chain"
    output_names = ("output", _XENT_OUTPUT)
    minibatches_class = StretchedMinibatches
    units: ChainUnits

    def label(self, data: DataFolder) -> tuple[dict[str, list[int]], int]:
        library()  # a missing extra is named before any work is done
        experiment = self.experiment
        if experiment.keeps_outputs:
            self.units = self._units_of_model()
            phones, lexicon = self.units.phones, self.units.lexicon
        else:
            phones = new_phones(experiment.lexicon)
            lexicon = read_lexicon([experiment.lexicon], phones)
        labels = _numbered_words(data.text, lexicon)
        self._grammar = self._read_language_model(lexicon) if experiment.lm else None
        self._transcripts = [labels[key] for key in data.keys]
        if not experiment.keeps_outputs:
            warn_of_unheard_phones(phones, lexicon, self._transcripts)
            rng, joins = np.random.default_rng(experiment.seed), experiment.train.join_frames > 0
            sequences = sampled_phones(self._transcripts, lexicon, phones.pause(), joins, rng)
            self.units = new_units(phones, lexicon, sequences, experiment.chain.min_biphone_count)
        return labels, self.units.transitions.num_pdfs

    def _units_of_model(self) -> ChainUnits:
        model, place = self.experiment.init.model, self.settings.place("init.model")
        if not is_chain_model(model):
            raise NnetkitError(
                f"{place}: {model} is not the .mdl of a chain model; init.replace-output makes one"
            )
        tree, phones = self._beside_model("tree"), self._beside_model("phones.txt")
        if not (tree and phones):
            raise NnetkitError(
                f"{place}: the model's folder needs tree and phones.txt to say what its outputs "
                "mean; nnet-adapt does without them, and init.replace-output makes new outputs"
            )
        return ChainUnits.read(Path(model), tree, phones, Path(self.experiment.lexicon))

    def _beside_model(self, name: str) -> Path | None:
        model = self.experiment.init.model
        folders = (Path(model).parent, folder_of_model(model), folder_of_model(model) / "graph")
        return next((each / name for each in folders if (each / name).is_file()), None)

    def _read_language_model(self, lexicon: Lexicon) -> Fst:
        strict = not self.experiment.chain.skip_missing_words
        advice = "; add a pronunciation, or set chain.skip-missing-words"
        words = KnownWords(lexicon.find, strict, lexicon.source, advice)
        grammar = grammar_fst(self.experiment.lm, words)
        if not grammar.check().output:
            raise NnetkitError(f"{self.experiment.lm} has no word of {lexicon.source}")
        return grammar

    def write_units(self, folder: RunFolder, utterances: list[TrainingUtterance]) -> None:
        experiment, units = self.experiment, self.units
        units.write(folder)
        copy_file(Path(experiment.lexicon), folder / "lexicon.txt")
        write_denominator(folder, units, self._transcripts, experiment)
        old_graph = self._beside_model("HCLG.fst") if experiment.keeps_outputs else None
        if old_graph and old_graph.with_name("words.txt").is_file() and not self._grammar:
            model_folder.copy_graph(old_graph.parent, folder)
            if old_grammar := self._beside_model("G.fst"):
                copy_file(old_grammar, folder / "G.fst")
        else:
            grammar = self._grammar or model_folder.grammar_of_transcripts(utterances)
            model_folder.write_graph(folder, units, grammar, experiment.chain.sil_prob)
        model_folder.write_decoding_settings(folder, units, experiment)

    def read_units(self, folder: RunFolder) -> None:
        self.units = ChainUnits.of_run(folder)
        self._graphs = TrainingGraphs(folder, self.units)

    def outputs_needed(self, labels: list[int]) -> int:
        """A phone takes a frame at least, and so does the silence of an empty transcript."""
        pronunciations = self.units.lexicon.pronunciations
        return max(1, sum(min(map(len, pronunciations[word])) for word in labels))

    def example(
        self,
        features: FloatArray,
        transcripts: list[list[int]],
        context: ContextOptions,
        frames: int,
        ivector: FloatArray | None,
    ) -> Example:
        step = context.frame_subsampling_factor
        words = tuple(word for transcript in transcripts for word in transcript)
        numerator = self._graphs.numerator(words, frames // step)
        num_pdfs = self.units.transitions.num_pdfs
        supervision = end_to_end_supervision(numerator, frames // step, num_pdfs, step)
        inputs = input_ios(
            features, 0, frames, context.left_context, context.right_context, ivector
        )
        return Example(inputs, (supervision,))

    def objective(self, nnet: Nnet) -> ChainObjective:
        chain, has_xent = self.experiment.chain, nnet.find_node(_XENT_OUTPUT) is not None
        options = ChainOptions(
            l2_regularize=chain.l2_regularize,
            leaky_hmm_coefficient=chain.leaky_hmm_coefficient,
            xent_regularize=chain.xent_regularize if has_xent else 0.0,
        )
        return ChainObjective(nnet, self._graphs.denominator, options)

    def spoken_words(self, transcripts: list[list[int]]) -> list[str]:
        return [self.units.lexicon.words[word] for each in transcripts for word in each]

    def recognized_words(self, output: FloatArray) -> list[str]:
        decoder, words = self._decoder
        best = decoder.decode(output)
        return words.look_up(best.words) if best else []

    @cached_property
    def _decoder(self) -> tuple[Decoder, Symbols]:
        graph = read_graph(os.fspath(self._folder / "graph/HCLG.fst"), allow_commands=False)
        words = read_symbols(os.fspath(self._folder / "graph/words.txt"), allow_commands=False)
        scale = self.experiment.chain.acoustic_scale
        options = SearchOptions(scale, model_folder.BEAM, model_folder.MAX_ACTIVE)
        return Decoder(graph, self.units.transitions.pdf_of_transition, options), words

    def export(self, final_model: Path) -> None:
        model_folder.write_final_model(final_model, self.final_network(), self.units)


def _numbered_words(text: KeyedFile, lexicon: Lexicon) -> dict[str, list[int]]:
    """A word that the lexicon lacks is its <unk>, and an error if it has none."""
    find, unknown_word = cache(lexicon.find), lexicon.find("<unk>")
    labels: dict[str, list[int]] = {}
    key_of_missing: dict[str, str] = {}
    for key in text.lines:
        labels[key] = []
        for word in text.words(key):
            numbers = known_parts(word, find)
            if not (numbers or is_punctuation(word)):
                key_of_missing.setdefault(word, key)
                numbers = [unknown_word or 0]
            labels[key] += numbers
    if key_of_missing:
        (word, key), *others = key_of_missing.items()
        more = f" and {len(others)} more words" if others else ""
        problem = f"{lexicon.source} lacks {quoted(word)}{more}"
        if not unknown_word:
            raise text.error(key, f"{problem}; add pronunciations, or a line such as '<unk> SPN'")
        log.warn(f"{text.place(key)}: {problem}; training takes {lexicon.words[unknown_word]}")
    if not any(labels.values()):
        raise NnetkitError(f"{text.path} has keys, but no words")
    return labels
