from __future__ import annotations

from dataclasses import dataclass

from nnetkit.base.errors import UsageError
from nnetkit.base.options import option
from nnetkit.cli.tool import tool
from nnetkit.cli.train._getting import GetEgsOptions, InputOptions, write_chunks
from nnetkit.io.holders import POSTERIOR, Posterior
from nnetkit.train.egs.making import chunk_labels
from nnetkit.train.egs.splitting import Chunk
from nnetkit.train.egs.values import Values


@dataclass
class Options(GetEgsOptions):
    num_pdfs: int = option(-1, "How many classes there are; required")


@tool(
    usage="<features-rspecifier> <posterior-rspecifier> <egs-wspecifier>",
    example="nnet-get-egs --num-pdfs=2000 --left-context=12 --right-context=9 --num-frames=8 "
    "scp:feats.scp ark:post.ark ark:egs.ark",
    arguments=3,
    options=[InputOptions, Options],
    kaldi_name="nnet3-get-egs",
)
def main(arguments: list[str], inputs: InputOptions, options: Options) -> None:
    """Cut features and frame labels into training examples.

    The posteriors have one entry for each output frame, also with frame subsampling.
    """
    if options.num_pdfs < 1:
        raise UsageError("give --num-pdfs, the dimension of the network's output")

    def labels(posterior: Posterior, chunk: Chunk) -> Values:
        return chunk_labels(posterior, options.num_pdfs, chunk, options.frame_subsampling_factor)

    write_chunks(arguments, POSTERIOR, inputs, options, labels)
