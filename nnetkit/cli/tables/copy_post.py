from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from nnetkit.base.options import option
from nnetkit.cli.tables._entries import map_table
from nnetkit.cli.tool import tool
from nnetkit.io.holders import POSTERIOR, Posterior


@dataclass
class Options:
    scale: float = option(1.0, "Multiply the weights by this; 0 leaves the frames empty")


@tool(
    usage="<posterior-rspecifier> <posterior-wspecifier>",
    example="copy-post --scale=0.5 ark:post.ark ark,t:-",
    arguments=2,
    options=[Options],
)
def main(arguments: list[str], options: Options) -> None:
    """Copy posteriors."""
    with np.errstate(over="ignore"):
        scale = float(np.float32(options.scale))

    def scaled(_: str, posterior: Posterior) -> Posterior:
        return [
            [(label, scale * weight) for label, weight in frame if scale] for frame in posterior
        ]

    map_table(arguments[0], arguments[1], POSTERIOR, scaled)
