from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from nnetkit.base.errors import located
from nnetkit.base.options import option
from nnetkit.cli.tool import ANY_NUMBER, tool
from nnetkit.io.files import input_name
from nnetkit.io.tokens import write_object
from nnetkit.train.lda import (
    TransformOptions,
    estimate_transform,
    read_lda_stats,
    within_class_cholesky,
)


@dataclass
class Options:
    binary: bool = option(True, "Write the matrices in binary")
    write_within_covar: str = option(
        "", "Also write the covariance within the classes to this file"
    )
    write_cholesky: str = option("", "Also write its Cholesky factor to this file")


@tool(
    usage="<matrix-out> <stats>...",
    example="nnet-get-feature-transform lda.mat 1.lda_stats 2.lda_stats",
    arguments=(2, ANY_NUMBER),
    options=[TransformOptions, Options],
    kaldi_name="nnet-get-feature-transform",
)
def main(arguments: list[str], estimation: TransformOptions, options: Options) -> None:
    """Estimate the matrix of a fixed-affine-layer from LDA statistics. The output comes first."""
    destination, *sources = arguments
    stats = read_lda_stats(sources)
    with located(", ".join(map(input_name, sources))):
        cholesky = within_class_cholesky(stats)
    transform = estimate_transform(stats, cholesky, estimation)
    with write_object(destination, options.binary) as writer:
        writer.matrix(transform)
    for wxfilename, matrix in (
        (options.write_within_covar, cholesky @ cholesky.T),
        (options.write_cholesky, cholesky),
    ):
        if wxfilename:
            with write_object(wxfilename, options.binary) as writer:
                writer.packed_matrix(matrix.astype(np.float32))  # the lower triangle
