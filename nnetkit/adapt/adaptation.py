"""Adapts a model's folder from start to end."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from nnetkit.adapt.corpus import Corpus, Speech, Take
from nnetkit.adapt.folder_copy import new_model_folder
from nnetkit.adapt.held_out import SHARES, HeldOut, chosen_share
from nnetkit.adapt.tuning import blended, tuned_network, usual_steps
from nnetkit.asr.model import SpeechModel
from nnetkit.base import log
from nnetkit.base.errors import NnetkitError, UsageError
from nnetkit.base.options import option
from nnetkit.base.threads import use_threads
from nnetkit.nnet.loading import load_model
from nnetkit.nnet.model_file import StoredModel

REPORT = "adaptation.txt"


@dataclass
class AdaptOptions:
    held_out: float = option(0.15, "Share of the utterances that only count errors")
    steps: int = option(0, "Minibatches to train on; 0 is about 300, or ten passes over more audio")
    learning_rate: float = option(0.003, "Largest step of a weight, over its layer's mean size")
    srand: int = option(0, "Seed for the held-out utterances and the other random choices")

    def check(self) -> None:
        if not 0 < self.held_out < 1:
            raise UsageError("--held-out must be above 0 and below 1")
        if not 0 < self.learning_rate <= 1:
            raise UsageError("--learning-rate must be above 0 and at most 1")
        if self.steps < 0:
            raise UsageError("--steps cannot be negative")


def adapt(
    model: SpeechModel, speech: Sequence[Speech], out: Path, options: AdaptOptions
) -> list[str]:
    """Write the folder `out`, and give the lines that sum the result up."""
    stored = load_model(str(model.folder.model), allow_commands=False)
    _check_is_chain(model, stored)
    rng = np.random.default_rng(options.srand % 2**32)
    with new_model_folder(model, out) as copy:
        corpus = Corpus(model, sorted(speech, key=lambda each: each.key))
        takes, held_out = _split(corpus.takes, options.held_out, rng)
        before = held_out.errors(model)
        log.info(f"The old model has errors in {held_out.described(before)}")
        steps = options.steps or usual_steps(takes)
        with use_threads(model.device.num_threads):
            tuned = tuned_network(
                model, stored.nnet, corpus, takes, steps, options.learning_rate, rng
            )

        # Each candidate is read back from the new folder, so the errors are those that users get.
        errors = {}
        for share in SHARES:
            copy.put_model(replace(stored, nnet=blended(stored.nnet, tuned, share)))
            errors[share] = held_out.errors(copy.load())
            log.info(f"With {share:.0%} of the change: {held_out.described(errors[share])}")
        if share := chosen_share(before, errors, held_out.size):
            copy.put_model(replace(stored, nnet=blended(stored.nnet, tuned, share)))
            outcome = f"The new model has {share:.0%} of the change that training made"
        else:
            copy.put_old_model()
            outcome = "The model is unchanged, as training did not improve it"
            log.warn(f"{outcome}; are the transcripts right, and is there enough audio?")

        minutes = sum(len(take.speech.samples) / take.speech.rate for take in takes) / 60
        summary = [
            f"Utterances: {len(takes)} trained on ({minutes:.1f} minutes), "
            f"{len(held_out.speech)} held out, {len(speech) - len(corpus.takes)} not used",
            f"Held-out errors before: {held_out.described(before)}",
            f"Held-out errors after: {held_out.described(errors.get(share, before))}",
            outcome,
        ]
        held_out_keys = [f"Held out: {each.key}" for each in held_out.speech]
        copy.put(REPORT, [*summary, *corpus.remarks, *held_out_keys])
    return summary


def _check_is_chain(model: SpeechModel, stored: StoredModel) -> None:
    if not stored.acoustic:
        raise NnetkitError(
            f"{model.folder.root} holds a CTC model, which nnet-train-recipe fine-tunes; "
            "only chain models can be adapted"
        )
    skips_frames = model.options.frame_subsampling_factor > 1
    if stored.priors.size or (stored.acoustic.transitions.topology.is_hmm and not skips_frames):
        sign = "priors" if stored.priors.size else "plain HMMs and an output for every frame"
        raise NnetkitError(
            f"{model.folder.model} has {sign}, so it is no chain model; only those can be adapted"
        )


def _split(
    takes: Sequence[Take], share: float, rng: np.random.Generator
) -> tuple[list[Take], HeldOut]:
    """Those to train on, and the others."""
    if len(takes) < 2:
        raise NnetkitError(
            f"only {len(takes)} of the utterances can be used, but one is needed to train on and "
            "one to hold out; a segments file cuts a long recording into many"
        )
    count = min(math.ceil(round(share * len(takes), 6)), len(takes) - 1)
    held = set(rng.permutation(len(takes))[:count].tolist())
    trained = [take for number, take in enumerate(takes) if number not in held]
    return trained, HeldOut([takes[number].speech for number in sorted(held)])
