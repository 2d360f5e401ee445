from __future__ import annotations

from nnetkit.base.errors import located
from nnetkit.cli.nnet._utterances import (
    IvectorTableOptions,
    ScoreOptions,
    UtteranceSource,
    load_inference,
    log_priors,
    write_scores,
)
from nnetkit.cli.tool import tool
from nnetkit.io.files import input_name
from nnetkit.runtime.backends import DeviceOptions
from nnetkit.runtime.inference import ChunkOptions
from nnetkit.runtime.planner import CompileOptions


@tool(
    usage="<model> <features-rspecifier> <matrix-wspecifier>",
    example="nnet-compute --frame-subsampling-factor=3 final.mdl scp:feats.scp ark:out.ark",
    arguments=3,
    options=[ChunkOptions, IvectorTableOptions, ScoreOptions, DeviceOptions, CompileOptions],
    kaldi_name="nnet3-compute",
)
def main(
    arguments: list[str],
    chunks: ChunkOptions,
    ivectors: IvectorTableOptions,
    scores: ScoreOptions,
    device: DeviceOptions,
    compiling: CompileOptions,
) -> None:
    """Compute a network's output for each utterance.

    Where the output cannot depend on the chunk options, the fastest shapes are used instead.
    """
    model_name, rspecifier, wspecifier = arguments
    model, inference = load_inference(model_name, chunks, device, compiling)
    with located(input_name(model_name)):
        priors = log_priors(model, scores)
    with UtteranceSource(rspecifier, ivectors) as source:
        done = inference.compute(source, bool(ivectors.online_ivectors), device.num_threads)
        write_scores(done, source, wspecifier, priors, scores)
