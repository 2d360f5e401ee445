"""Compares an attention model with its PyTorch twin: the loss, the gradients and the speed.

It needs both libraries in one Python:

    micromamba create -y -p twin -c conda-forge python pip pytorch-cpu
    twin/bin/pip install '.[translate]'
    twin/bin/python recipes/benchmark/seq2seq_twin.py exp/final.model val.de val.en

Each side has one thread and is timed by CPU time. They take turns at each batch, and the best of
several rounds counts.
"""

from __future__ import annotations

import argparse
import os
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any

os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

import numpy as np
import torch
from seq2seq_torch import Twin

from nnetkit.recipe.tasks.translation.batches import count_tokens, make_batches
from nnetkit.recipe.tasks.translation.corpus import encode_corpus, read_corpus
from nnetkit.recipe.tasks.translation.settings import TranslationTraining
from nnetkit.recipe.tasks.translation.trainer import TranslationTrainer
from nnetkit.seq2seq import Seq2SeqModel, Session, Translator, load_model
from nnetkit.seq2seq.models.model import Pair, with_end

TOLERANCE = 1e-4
SETTINGS = TranslationTraining()


def compare_gradients(model: Seq2SeqModel, batch: list[Pair]) -> bool:
    """Of the mean loss of a token. A tensor's difference is relative to its largest value."""
    forced, twin = model.forced(0, SETTINGS.label_smoothing), Twin(model)
    session, tokens = Session([forced.loss], training=True), count_tokens(batch)
    ours = np.concatenate(session.forward(forced.feed(batch))[0]).mean(dtype=np.float64)
    session.backward({forced.loss: 1 / tokens})
    theirs = twin.loss(batch, 0, SETTINGS.label_smoothing) / tokens
    theirs.backward()
    worst = max(
        np.abs(session.gradients[key] - gradient).max() / np.abs(gradient).max()
        for key, gradient in twin.gradients().items()
    )
    assert session.gradients.keys() == twin.gradients().keys()
    print(f"loss: nnetkit {ours:.6f}, PyTorch {theirs.item():.6f}")
    print(f"gradients: the largest relative difference is {worst:.1e}")
    return abs(ours - theirs.item()) < TOLERANCE and worst < TOLERANCE


def race(job: str, sides: dict[str, Callable[[Any], int]], batches: list[Any], rounds: int) -> None:
    """Each side returns how many tokens it did. The first round includes our compiling."""
    seconds = {name: np.zeros((rounds, len(batches))) for name in sides}
    tokens = dict.fromkeys(sides, 0.0)
    for place in np.ndindex(rounds, len(batches)):
        for name, run in sides.items():
            start = time.process_time()
            tokens[name] += run(batches[place[1]]) / rounds
            seconds[name][place] = time.process_time() - start
    best = {name: tokens[name] / seconds[name].min(0).sum() for name in sides}
    first = {name: tokens[name] / seconds[name][0].sum() for name in sides}
    for name in sides:
        figures = [f"{x[name]:.0f} tokens/s, {x[name] / x['PyTorch']:.2f}x" for x in (best, first)]
        print(f"{job}, {name}: {figures[0]} (first round {figures[1]})")


def race_training(model: Seq2SeqModel, batches: list[list[Pair]], rounds: int) -> None:
    twin, trainer, rate = Twin(model), TranslationTrainer(model, SETTINGS), 1e-4
    trained = [each for each in twin.parameters() if each.requires_grad]
    adam = torch.optim.Adam(trained, rate, (0.9, 0.98), fused=True)
    weight = len(batches) / sum(map(count_tokens, batches))

    def ours(batch: list[Pair]) -> int:
        trainer.step(batch, rate, weight)
        return count_tokens(batch)

    def theirs(batch: list[Pair]) -> int:
        adam.zero_grad()
        (twin.loss(batch, SETTINGS.dropout, SETTINGS.label_smoothing) * weight).backward()
        adam.step()
        return count_tokens(batch)

    race("training", {"nnetkit": ours, "PyTorch": theirs}, batches, rounds)


def race_translation(model: Seq2SeqModel, lines: list[str], options: argparse.Namespace) -> None:
    twin, size, vocabulary = Twin(model), options.batch_size, model.source_vocabulary
    lines = sorted(lines, key=lambda line: -len(vocabulary.encode(line)))
    results: dict[str, dict[str, str]] = defaultdict(dict)

    def ours(precision: str) -> Callable[[list[str]], int]:
        translator = Translator(model, options.beam, batch_size=size, precision=precision)

        def run(batch: list[str]) -> int:
            best = [each[0] for each in translator.translate(batch)]
            results[precision].update(zip(batch, (each.text for each in best)))
            return sum(len(each.ids) for each in best)

        return run

    def theirs(batch: list[str]) -> int:
        best = twin.search([with_end(vocabulary.encode(line)) for line in batch], options.beam)
        results["PyTorch"].update(zip(batch, map(model.target_vocabulary.decode, best)))
        return sum(map(len, best))

    precisions = options.precisions.split(",")
    sides = {f"nnetkit {each}": ours(each) for each in precisions}
    batches = [lines[start : start + size] for start in range(0, len(lines), size)]
    race("translation", sides | {"PyTorch": theirs}, batches, options.rounds)
    for each in precisions:
        same = sum(results[each][line] == results["PyTorch"][line] for line in lines)
        print(f"translation, nnetkit {each}: {same} of {len(lines)} sentences equal the twin's")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    for name in ("model", "source", "target"):
        parser.add_argument(name)
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument("--beam", type=int, default=5)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--sentences", type=int, default=1000, help="how many are translated")
    parser.add_argument("--batches", type=int, default=16, help="how many are trained on")
    parser.add_argument("--precisions", default="fp32", help="ours, as in fp32,bf16,int8")
    options = parser.parse_args()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    model, corpus = load_model(options.model), read_corpus(options.source, options.target, False)
    pairs = encode_corpus(model, corpus)
    agree = compare_gradients(model, pairs[: options.batch_size])
    if options.sentences:
        race_translation(model, corpus.sources[: options.sentences], options)
    if options.batches:
        batches = make_batches(pairs, options.batch_size, np.random.default_rng(0))
        race_training(model, batches[: options.batches], options.rounds)
    if not agree:
        sys.exit(f"ERROR (seq2seq_twin.py) the two differ by more than {TOLERANCE}")


if __name__ == "__main__":
    main()
