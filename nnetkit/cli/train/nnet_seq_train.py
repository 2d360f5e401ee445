from __future__ import annotations

import os
from dataclasses import dataclass

from nnetkit.base import log
from nnetkit.base.errors import UsageError
from nnetkit.base.options import option
from nnetkit.cli.tool import ANY_NUMBER, tool


@dataclass
class Options:
    valid_source: str = option("", "Held-out source, whose perplexity is logged after each epoch")
    valid_target: str = option("", "Its target")


@tool(
    usage="<yaml> <source> <target> <folder> [section.setting=value ...]",
    example="nnet-seq-train conf/translate.yaml train.de train.en exp/de-en training.epochs=5",
    arguments=(4, ANY_NUMBER),
    options=[Options],
)
def main(arguments: list[str], options: Options) -> None:
    """Train an attention model, and write <folder>/final.model.

    The source and the target have a sentence on each line. If the YAML file names a network, the
    source is a table of features, and each line of the target starts with a key.
    There is a checkpoint after each epoch, from which the same command goes on.
    """
    from nnetkit.seq2seq.models.corpus import encode_corpus, new_model, read_corpus
    from nnetkit.seq2seq.models.model_file import load_model
    from nnetkit.seq2seq.models.settings import read_settings
    from nnetkit.seq2seq.models.training import Checkpoints, count_tokens, train

    yaml, source, target, folder, *overrides = arguments
    if bool(options.valid_source) != bool(options.valid_target):
        raise UsageError("--valid-source and --valid-target go together")
    settings = read_settings(yaml, overrides)
    features = bool(settings.model.network)
    corpus = read_corpus(source, target, features)
    done = max(Checkpoints.epochs_in(folder), default=0)
    path = os.path.join(folder, f"{done}.model")
    model = load_model(path) if done else new_model(settings, corpus)
    pairs, held_out = encode_corpus(model, corpus), []
    if options.valid_source:
        other = read_corpus(options.valid_source, options.valid_target, features)
        held_out = encode_corpus(model, other)
    size = sum(values.size for values in model.network.parameters().values())
    log.info(f"{len(pairs)} pairs, {count_tokens(pairs)} target tokens, {size} parameters")
    os.makedirs(folder, exist_ok=True)
    train(model, settings, pairs, held_out, folder, done)
    log.info(f"Wrote {os.path.join(folder, 'final.model')}")
