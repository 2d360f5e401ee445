"""Features as the source of a model, read and checked alike in training and in translation."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import NnetkitError, quoted
from nnetkit.io.files import is_specifier
from nnetkit.seq2seq.models.model import Seq2SeqModel


def check_source_kind(source: str, features: bool) -> None:
    if is_specifier(source) != features:
        wanted = "features, such as scp:feats.scp" if features else "a text file"
        raise NnetkitError(f"the source of this model is {wanted}, not {quoted(source)}")


def read_features(rspecifier: str) -> Iterator[tuple[str, FloatArray]]:
    from nnetkit.io.holders import MATRIX
    from nnetkit.io.tables import TableReader

    with TableReader(rspecifier, MATRIX) as reader:
        for key, matrix in reader:
            if not np.isfinite(matrix).all():
                raise NnetkitError(f"{rspecifier}: the features of {quoted(key)} hold NaN or inf")
            yield key, matrix


def check_dim(model: Seq2SeqModel, place: str, features: FloatArray) -> None:
    if len(features) and features.shape[1] != model.source_dim:
        raise NnetkitError(
            f"{place}: the features have dim {features.shape[1]}, but the model takes "
            f"{model.source_dim}"
        )
