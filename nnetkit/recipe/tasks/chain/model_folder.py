"""Makes a run's folder that of a recognizer, in Kaldi's layout and in Vosk's at once."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from nnetkit.asr.graph_folder import GraphInputs, write_graph_folder
from nnetkit.base import log
from nnetkit.compiler.context import network_context
from nnetkit.fst.fst import Fst
from nnetkit.fst.symbols import Symbols
from nnetkit.fst.writing import write_fst
from nnetkit.graph.hclg import make_hclg
from nnetkit.graph.hmms import HmmSet
from nnetkit.graph.lexicon_fst import Pause
from nnetkit.io.conf_file import ConfFile
from nnetkit.io.files import copy_file, open_output
from nnetkit.lm.phrases import phrase_fst
from nnetkit.nnet.loading import save_model
from nnetkit.nnet.model_file import Acoustic, StoredModel
from nnetkit.nnet.network import Nnet
from nnetkit.recipe.acoustic.corpus import TrainingUtterance
from nnetkit.recipe.acoustic.settings import AcousticExperiment
from nnetkit.recipe.records import write_text
from nnetkit.recipe.run_folder import GRAPH_FILES, RunFolder
from nnetkit.recipe.tasks.chain.units import ChainUnits

BEAM, MAX_ACTIVE = 15.0, 7000  # as in Kaldi's decode.sh


def grammar_of_transcripts(utterances: Sequence[TrainingUtterance]) -> Fst:
    """Of the held-out ones it knows only the words, so that validation cannot recite them."""
    sentences = [each.labels for each in utterances if not each.held_out]
    trained = {word for sentence in sentences for word in sentence}
    others = {word for each in utterances for word in each.labels} - trained
    return phrase_fst([*sentences, *([word] for word in sorted(others))])


def write_graph(folder: RunFolder, units: ChainUnits, grammar: Fst, pause_odds: float) -> None:
    """Training does not change the transition model, so the graph can be made first."""
    hmms = HmmSet(units.transitions, units.tree, transition_scale=1, self_loop_scale=1)
    pause = Pause(units.phones.pause(), pause_odds)
    (folder / "graph").mkdir(exist_ok=True)
    graph = make_hclg(hmms, units.lexicon, pause, grammar, scratch=folder / "graph")
    write_graph_folder(
        folder / "graph", graph, GraphInputs(hmms, units.phones, units.lexicon, pause)
    )
    # nnet-make-graph adds words to this. It names its own, as that tool numbers them anew.
    words = Symbols({0: "<eps>", **units.lexicon.words}, "words.txt")
    with open_output(os.fspath(folder / "G.fst"), False) as stream:
        write_fst(stream, replace(grammar, output_symbols=words))


def copy_graph(source: Path, folder: RunFolder) -> None:
    log.info(f"the model keeps the graph in {source}; set lm to get another")
    for name in GRAPH_FILES:
        if (source / name).is_file():
            copy_file(source / name, folder / "graph" / name)


def write_decoding_settings(
    folder: RunFolder, units: ChainUnits, experiment: AcousticExperiment
) -> None:
    silences = units.phones.silences(units.phones.pause())
    options = {
        "frame-subsampling-factor": experiment.frame_subsampling_factor,
        "acoustic-scale": experiment.chain.acoustic_scale,
        "beam": BEAM,
        "max-active": MAX_ACTIVE,
        "lattice-beam": 6.0,
        "endpoint.silence-phones": ":".join(map(str, silences)),
    }
    (folder / "conf").mkdir(exist_ok=True)
    write_text(folder / "conf/model.conf", "".join(f"--{k}={v}\n" for k, v in options.items()))
    write_text(folder / "cmvn_opts", "--norm-means=false --norm-vars=false\n")
    if experiment.computes_features:
        name = f"{experiment.features.type}.conf"
        copy_file(folder / name, folder / "conf" / name)
        if "subtract-mean" in ConfFile.read(os.fspath(folder / name)).values:
            log.warn(f"Vosk will not load this model, as {name} has --subtract-mean")


def write_final_model(final_model: Path, nnet: Nnet, units: ChainUnits) -> None:
    """Vosk's copy comes first, as the run counts as finished once `final_model` exists."""
    model = StoredModel(nnet, Acoustic(units.transitions, context=network_context(nnet)))
    for path in (final_model.parent / "am" / final_model.name, final_model):
        path.parent.mkdir(exist_ok=True)
        save_model(model, os.fspath(path), binary=True, allow_commands=False)
