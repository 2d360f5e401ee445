from __future__ import annotations

import random
from collections.abc import Iterator
from dataclasses import dataclass

from nnetkit.base.arrays import IntArray
from nnetkit.base.errors import UsageError
from nnetkit.base.options import option
from nnetkit.cli.tables._entries import Skip
from nnetkit.cli.tool import tool
from nnetkit.cli.train._getting import InputOptions, UtteranceInputs, write_examples
from nnetkit.io.holders import INT_VECTOR
from nnetkit.train.egs.example import Example
from nnetkit.train.egs.making import ctc_example, ctc_frames_needed
from nnetkit.train.egs.splitting import ContextOptions


@dataclass
class Options(ContextOptions):
    num_classes: int = option(-1, "The dimension of the output, with the blank; required")
    length_step: int = option(30, "Pad to a multiple of this many frames, so that lengths repeat")


@tool(
    usage="<features-rspecifier> <labels-rspecifier> <egs-wspecifier>",
    example="nnet-get-ctc-egs --num-classes=30 --left-context=20 --right-context=20 "
    "scp:feats.scp ark:text.int ark:egs.ark",
    arguments=3,
    options=[InputOptions, Options],
)
def main(arguments: list[str], inputs: InputOptions, options: Options) -> None:
    """Make an example of each utterance, for nnet-train --objective=ctc.

    The labels are integer vectors. They count from 1, since class 0 is the blank.
    """
    options.validate()
    if options.num_classes < 2:
        raise UsageError("give --num-classes, the dimension of the network's output")
    if not 1 <= options.length_step <= 1 << 20:
        raise UsageError(f"--length-step must be from 1 to {1 << 20}")
    rng = random.Random(inputs.srand)

    def make(utterance: UtteranceInputs, vector: IntArray) -> Iterator[tuple[str, Example]]:
        feats, frames, labels = utterance.feats, utterance.feats.shape[0], vector.tolist()
        outputs = -(-frames // options.frame_subsampling_factor)
        if outputs < ctc_frames_needed(labels):
            raise Skip(f"its {outputs} output frames are too few for its {len(labels)} labels")
        padded, ivector = frames + -frames % options.length_step, utterance.ivector(0, frames, rng)
        example = ctc_example(feats, labels, options.num_classes, options, padded, ivector)
        yield utterance.key, example

    write_examples(arguments, INT_VECTOR, inputs, make)
