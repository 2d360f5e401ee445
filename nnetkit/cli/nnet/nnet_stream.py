from __future__ import annotations

from dataclasses import dataclass

from nnetkit.base.errors import UsageError, located
from nnetkit.base.options import option
from nnetkit.cli.nnet._utterances import (
    IvectorTableOptions,
    ScoreOptions,
    UtteranceSource,
    log_priors,
    write_scores,
)
from nnetkit.cli.tool import tool
from nnetkit.compiler.looped import stream_layout
from nnetkit.io.files import input_name
from nnetkit.nnet.loading import load_model_to_run
from nnetkit.runtime.backends import DeviceOptions, chosen_backend
from nnetkit.runtime.streaming.stream import StreamNetwork
from nnetkit.runtime.streaming.utterances import stream_all


@dataclass
class Options:
    frames_per_chunk: int = option(20, "Frames in a chunk; rounded up to fit the subsampling")
    frame_subsampling_factor: int = option(1, "Frames for each output; 3 for chain models")
    extra_left_context_initial: int = option(0, "More copies of the first frame to start with")
    share_steps: bool = option(True, "Run waiting chunks together; false times a live stream")


@tool(
    usage="<model> <features-rspecifier> <matrix-wspecifier>",
    example="nnet-stream --frames-per-chunk=21 --frame-subsampling-factor=3 final.mdl ark:- ark:-",
    arguments=3,
    options=[Options, IvectorTableOptions, ScoreOptions, DeviceOptions],
)
def main(
    arguments: list[str],
    options: Options,
    ivectors: IvectorTableOptions,
    scores: ScoreOptions,
    device: DeviceOptions,
) -> None:
    """Compute a network's output chunk by chunk, carrying its state over as a live stream does."""
    model_name, rspecifier, wspecifier = arguments
    if device.num_threads != 1:
        raise UsageError("a stream runs on one thread; leave out --num-threads")
    model = load_model_to_run(model_name)
    model.nnet.set_test_mode(True)
    backend = chosen_backend(model.nnet, device)
    with located(input_name(model_name)):
        layout = stream_layout(
            model.nnet,
            options.frames_per_chunk,
            options.frame_subsampling_factor,
            options.extra_left_context_initial,
        )
        network = StreamNetwork.of_model(model, backend, layout, options.share_steps)
        priors = log_priors(model, scores)
    with UtteranceSource(rspecifier, ivectors) as source:
        write_scores(stream_all(network, source), source, wspecifier, priors, scores)
