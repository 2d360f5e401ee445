from __future__ import annotations

from dataclasses import dataclass

from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import NnetkitError
from nnetkit.base.options import option
from nnetkit.cli.tool import tool
from nnetkit.cli.train._getting import GetEgsOptions, InputOptions, write_chunks
from nnetkit.io.holders import MATRIX
from nnetkit.train.egs.splitting import Chunk
from nnetkit.train.egs.values import Values, padded_rows


@dataclass
class Options(GetEgsOptions):
    num_targets: int = option(-1, "If positive, the dimension that the targets must have")


@tool(
    usage="<features-rspecifier> <targets-rspecifier> <egs-wspecifier>",
    example="nnet-get-egs-dense-targets --num-targets=40 --left-context=5 --num-frames=8 "
    "scp:noisy.scp scp:clean.scp ark:egs.ark",
    arguments=3,
    options=[InputOptions, Options],
    kaldi_name="nnet3-get-egs-dense-targets",
)
def main(arguments: list[str], inputs: InputOptions, options: Options) -> None:
    """Cut features and a matrix of targets into training examples."""
    step = options.frame_subsampling_factor

    def rows(targets: FloatArray, chunk: Chunk) -> Values:
        if 0 < options.num_targets != targets.shape[1]:
            raise NnetkitError(
                f"the targets have {targets.shape[1]} columns, "
                f"but --num-targets is {options.num_targets}"
            )
        return padded_rows(targets, chunk.first // step, chunk.length // step)

    write_chunks(arguments, MATRIX, inputs, options, rows)
