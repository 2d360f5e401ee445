from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import NnetkitError, located, quoted
from nnetkit.base.options import option
from nnetkit.cli.graph._flat_start import (
    TreeOptions,
    feature_dim,
    phone_sets,
    read_topology,
    write_model_and_tree,
)
from nnetkit.cli.tool import tool
from nnetkit.hmm.flat_start import monophone_tree
from nnetkit.io.holders import MATRIX
from nnetkit.io.tables import TableReader


@dataclass
class Options(TreeOptions):
    train_feats: str = option("", "Rspecifier of features that give the mean and the variance")


@tool(
    usage="<topology> <feature-dim> <model-out> <tree-out>",
    example="gmm-init-mono --shared-phones=lang/phones/sets.int lang/topo 10 0.mdl mono.tree",
    arguments=4,
    options=[Options],
)
def main(arguments: list[str], options: Options) -> None:
    """Make a monophone tree, and a model with its transitions and one Gaussian for all pdfs.

    Flat-start chain training uses only the tree and the transitions, so any dimension serves it.
    """
    dim, topology = feature_dim(arguments[1]), read_topology(arguments[0])
    sets = phone_sets(topology, options)
    with located(options.shared_phones or arguments[0]):
        tree = monophone_tree(topology, sets)
    gaussian = _gaussian_of(options.train_feats, dim) if options.train_feats else np.ones((2, dim))
    write_model_and_tree(arguments[2:], tree, topology, gaussian, options.binary)


def _gaussian_of(rspecifier: str, dim: int) -> FloatArray:
    frames, sums = 0, np.zeros((2, dim))
    with TableReader(rspecifier, MATRIX) as table:
        for key, features in table:
            if features.shape[1] != dim:
                raise NnetkitError(
                    f"{table.name}, key {quoted(key)}: the features have {features.shape[1]} "
                    f"columns, not {dim}"
                )
            values = features.astype(np.float64)
            frames += len(values)
            sums += values.sum(0), (values**2).sum(0)
    mean, mean_square = sums / max(frames, 1)
    if not (mean_square > mean**2).all():
        raise NnetkitError(f"{table.name} has no frames, or a column that is constant or NaN")
    return np.array([mean, mean_square - mean**2])
