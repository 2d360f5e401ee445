"""Recognizes a translation run of format version 1.

Such a run has no settings.json. Its checkpoints hold one CRC-32 of its settings and its pairs.
"""

from __future__ import annotations

import zlib
from dataclasses import asdict
from pathlib import Path

from nnetkit.base.errors import NnetkitError
from nnetkit.recipe.records import read_record
from nnetkit.recipe.run_folder import RunFolder
from nnetkit.recipe.tasks.translation.settings import TranslationExperiment
from nnetkit.seq2seq.models.model import Pair


def planned_epochs(folder: RunFolder, experiment: TranslationExperiment, pairs: list[Pair]) -> int:
    """The run's train.epochs. Raises unless its other settings and its data are those given."""
    stored = read_record(folder.checkpoints.latest / "position.json").get("digest")
    for epochs in (experiment.train.epochs, folder.checkpoints.number):  # resumed, or finished
        if _digest(experiment, epochs, pairs) == stored:
            return epochs
    raise NnetkitError(
        f"{folder} holds a run with other settings or data; "
        "give another folder, or discard it with --restart"
    )


def _digest(experiment: TranslationExperiment, epochs: int, pairs: list[Pair]) -> int:
    sections = {
        "ModelSettings": asdict(experiment.model) | {"network": ""},
        "TrainSettings": asdict(experiment.train) | {"epochs": epochs, "threads": 1},
        "AugmentSettings": asdict(experiment.augment),
    }
    texts = []
    for section, values in sections.items():
        fields = ", ".join(f"{name}={value!r}" for name, value in values.items())
        texts.append(f"{section}({fields})")
    digest = zlib.crc32(f"[{', '.join(texts)}]".encode())
    if experiment.model.network:
        digest = zlib.crc32(Path(experiment.model.network).read_bytes(), digest)
    for source, target in pairs:
        digest = zlib.crc32(source.tobytes() + target.tobytes(), digest)
    return digest
