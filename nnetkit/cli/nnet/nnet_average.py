from __future__ import annotations

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from nnetkit.base import log
from nnetkit.base.errors import UsageError, located, quoted
from nnetkit.base.options import option
from nnetkit.cli.nnet._models import WriteOptions
from nnetkit.cli.tool import ANY_NUMBER, tool
from nnetkit.io.files import input_name
from nnetkit.nnet.arithmetic import add_nnet, scale_nnet
from nnetkit.nnet.loading import load_model, save_model
from nnetkit.nnet.model_file import StoredModel


@dataclass
class Options(WriteOptions):
    weights: str = option("", "A weight for each model, as in 0.7:0.3; scaled to sum to 1")
    num_threads: int = option(-1, "How many models to read at once; -1 chooses by their number")


@tool(
    usage="<model>... <raw-out>",
    example="nnet-average 1.1.raw 1.2.raw 1.3.raw 2.raw",
    arguments=(2, ANY_NUMBER),
    options=[Options],
    kaldi_name="nnet3-average",
)
def main(arguments: list[str], options: Options) -> None:
    """Average the parameters and the stored statistics of networks of one structure."""
    *sources, destination = arguments
    weights = _weights(options.weights, sources)
    threads = options.num_threads if options.num_threads > 0 else min(3, (len(sources) + 4) // 5)
    total = load_model(sources[0]).nnet
    scale_nnet(total, weights[0])
    with ThreadPoolExecutor(threads) as pool:
        for start in range(1, len(sources), threads):  # in groups, to bound the memory
            group = sources[start : start + threads]
            for source, weight, model in zip(group, weights[start:], pool.map(load_model, group)):
                with located(input_name(source)):
                    add_nnet(total, weight, model.nnet)
    save_model(StoredModel(total), destination, options.binary)


def _weights(text: str, sources: Sequence[str]) -> list[float]:
    if not text:
        return [1 / len(sources)] * len(sources)
    try:
        weights = [float(word) for word in text.split(":") if word]
    except ValueError:
        weights = []
    total = sum(weights)
    if len(weights) != len(sources) or not total or not math.isfinite(total):
        raise UsageError(
            f"bad value in {quoted('--weights=' + text)}: expected {len(sources)} numbers with "
            "':' between them, whose sum is not 0"
        )
    if abs(total - 1) > 0.01:
        log.warn(f"the weights sum to {total:g}; scaling them to sum to 1")
    return [weight / total for weight in weights]
