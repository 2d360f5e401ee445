from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import NnetkitError
from nnetkit.base.options import option
from nnetkit.cli.tables._entries import Skip, map_table
from nnetkit.cli.tool import tool
from nnetkit.features.cmvn import parse_skip_dims
from nnetkit.io.holders import DOUBLE_MATRIX


@dataclass
class Options:
    convert_to_mean_and_var: bool = option(False, "Write a row of means and a row of variances")


@tool(
    usage="[<columns>] <stats-rspecifier> <stats-wspecifier>",
    example="modify-cmvn-stats 1:2 scp:cmvn.scp ark,t:-",
    arguments=(2, 3),
    options=[Options],
)
def main(arguments: list[str], options: Options) -> None:
    """Give some columns of CMVN statistics mean 0 and variance 1, so that they stay as they are."""
    *listed, rspecifier, wspecifier = arguments
    columns = parse_skip_dims("".join(listed))

    def modified(_: str, given: FloatArray) -> FloatArray:
        if len(given) != 2 or given.shape[1] < 2:
            raise NnetkitError(
                "expected CMVN statistics, which have two rows and a column of counts"
            )
        stats, dim, count = given.copy(), given.shape[1] - 1, given[0, -1]
        if not all(0 <= column < dim for column in columns):
            raise NnetkitError(f"the columns must be from 0 to {dim - 1}")
        stats[0, columns], stats[1, columns] = 0, count
        if not options.convert_to_mean_and_var:
            return stats
        if not count > 0:
            raise Skip("it counts no frames")
        mean, mean_square = stats[:, :dim] / count
        return np.array([mean, mean_square - mean * mean])

    with np.errstate(all="ignore"):
        map_table(rspecifier, wspecifier, DOUBLE_MATRIX, modified)
