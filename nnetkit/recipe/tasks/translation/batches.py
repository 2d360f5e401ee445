"""The batches of an epoch."""

from __future__ import annotations

import numpy as np

from nnetkit.recipe.augment import AugmentSettings, augmented, stretched
from nnetkit.recipe.tasks.translation.settings import TranslationExperiment
from nnetkit.seq2seq.models.model import Pair


def count_tokens(pairs: list[Pair]) -> int:
    return sum(len(target) for _, target in pairs)


def make_batches(pairs: list[Pair], size: int, random: np.random.Generator) -> list[list[Pair]]:
    """Pairs of like lengths, so that little is padding, in random order."""
    source_lengths, target_lengths = np.array([[len(side) for side in pair] for pair in pairs]).T
    source_rank = source_lengths + random.uniform(0, 2, len(pairs))  # other neighbours each epoch
    # Pairs are sorted by target length, and then by source length, up and down in turn. A batch
    # that spans two target lengths thus has like sources too.
    source_rank[target_lengths % 2 == 1] *= -1
    order = np.lexsort((source_rank, target_lengths))
    starts = random.permutation(np.arange(0, len(pairs), size))
    return [[pairs[number] for number in order[start : start + size]] for start in starts]


def _joined(group: list[Pair], is_text: bool) -> Pair:
    """One pair out of several. Only the last of them keeps its end tokens."""
    *others, (last_source, last_target) = group
    sources = [source[:-1] if is_text else source for source, _ in others]
    targets = [target[:-1] for _, target in others]
    return np.concatenate([*sources, last_source]), np.concatenate([*targets, last_target])


def _augmented(pair: Pair, settings: AugmentSettings, random: np.random.Generator) -> Pair:
    features, target = pair
    if settings.trim:
        head, tail = (settings.trim * random.random(2) ** 2 * len(features)).astype(int)
        features = features[head : len(features) - tail]
    frames = round(len(features) * (1 + settings.stretch * random.uniform(-1, 1)))
    return augmented(stretched(features, max(1, frames)), settings, random), target


def epoch_batches(
    pairs: list[Pair], experiment: TranslationExperiment, epoch: int
) -> list[list[Pair]]:
    """They depend on the seed and the epoch alone, so a run that resumes gets the same."""
    train = experiment.train
    random = np.random.default_rng([train.seed, epoch])
    if experiment.augment != AugmentSettings():
        pairs = [_augmented(pair, experiment.augment, random) for pair in pairs]
    if train.join > 1:
        ends = random.integers(1, train.join + 1, len(pairs)).cumsum()
        groups = np.split(random.permutation(len(pairs)), ends[ends < len(pairs)])
        is_text = not experiment.model.network
        pairs = [_joined([pairs[number] for number in group], is_text) for group in groups]
    return make_batches(pairs, train.batch_size, random)
