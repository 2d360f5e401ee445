from __future__ import annotations

import random
from collections.abc import Iterator
from dataclasses import dataclass

from nnetkit.base.errors import NnetkitError
from nnetkit.base.options import option
from nnetkit.cli.tables._entries import Skip
from nnetkit.cli.tool import tool
from nnetkit.cli.train._getting import InputOptions, UtteranceInputs, write_examples
from nnetkit.fst.acceptor_file import load_acceptor
from nnetkit.fst.fst import Fst
from nnetkit.fst.reading import FST
from nnetkit.graph.chain import Normalizer, fewest_frames, pdf_graph
from nnetkit.hmm.transitions import read_transition_model
from nnetkit.train.egs.example import Example
from nnetkit.train.egs.formats import CHAIN_EXAMPLE
from nnetkit.train.egs.making import end_to_end_supervision, input_ios
from nnetkit.train.egs.splitting import SplitOptions, Splitter

_MAX_LENGTH_CHANGE = 4  # frames that an utterance's end may gain or lose


@dataclass
class Options(SplitOptions):
    num_frames: str = option(
        "-1", "The lengths that utterances have, give or take 4 frames, as in 150,180; -1 for any"
    )


@tool(
    usage="[<normalization-fst>] <features-rspecifier> <graphs-rspecifier> <transition-model> "
    "<egs-wspecifier>",
    example="nnet-chain-e2e-get-egs --left-context=20 --right-context=20 "
    "--frame-subsampling-factor=3 normalization.fst scp:feats.scp ark:graphs.fsts 0.trans_mdl "
    "ark:e2e.cegs",
    arguments=(4, 5),
    options=[InputOptions, Options],
    kaldi_name="nnet3-chain-e2e-get-egs",
)
def main(arguments: list[str], inputs: InputOptions, options: Options) -> None:
    """Make a chain example of each whole utterance, for flat-start training.

    The graphs are those of compile-train-graphs. Without the normalization FST, the examples must
    go through nnet-chain-normalize-egs. It needs the extra `graph`.
    """
    *normalization, features, graphs, model_file, output = arguments
    rng, step = random.Random(inputs.srand), options.frame_subsampling_factor
    splitter = Splitter(options, rng)
    left, right = options.left_context_initial, options.right_context_final
    left = left if left >= 0 else options.left_context
    right = right if right >= 0 else options.right_context
    model = read_transition_model(model_file)
    normalizer = Normalizer(load_acceptor(normalization[0])) if normalization else None

    def make(utterance: UtteranceInputs, graph: Fst) -> Iterator[tuple[str, Example]]:
        frames = utterance.feats.shape[0]
        length = min(splitter.lengths, key=lambda each: abs(each - frames), default=frames)
        if abs(length - frames) > _MAX_LENGTH_CHANGE:
            raise NnetkitError(
                f"it has {frames} frames, but the nearest of --num-frames is {length}"
            )
        pdfs, outputs = pdf_graph(model, graph), -(-length // step)
        numerator = normalizer.normalized(pdfs) if normalizer else pdfs
        if numerator is None:
            raise Skip(f"{normalization[0]} has none of its phone sequences")
        if (needed := fewest_frames(numerator)) > outputs:
            raise Skip(f"its transcript needs {needed} output frames, and it has {outputs}")
        ivector = utterance.ivector(-left, frames, rng)
        ios = input_ios(utterance.feats, 0, length, left, right, ivector)
        supervision = end_to_end_supervision(numerator, outputs, model.num_pdfs, step)
        yield utterance.key, Example(ios, (supervision,))

    write_examples([features, graphs, output], FST, inputs, make, CHAIN_EXAMPLE, by_targets=True)
