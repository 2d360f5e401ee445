from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

from nnetkit.base import log
from nnetkit.base.errors import NnetkitError, UsageError, located
from nnetkit.base.options import FlagSet, option
from nnetkit.cli.tool import tool
from nnetkit.io.files import input_name, open_output
from nnetkit.nnet.loading import load_model
from nnetkit.nnet.network import Nnet

_FORMATS = ("onnx", "npz", "safetensors")


@dataclass
class Options:
    format: str = option(
        "auto", "What to write; auto goes by the name", choices=("auto", *_FORMATS)
    )
    frame_subsampling_factor: int = option(1, "Frames for each output; a folder tells its own")
    streaming: bool = option(False, "Make each state an input and an output of the graph")
    end_input: bool = option(
        False, "With --streaming, add an input that tells the graph where the utterance ends"
    )
    xvector: str = option(
        "auto",
        "Give one embedding, as nnet-xvector-compute does; auto goes by the network",
        choices=("auto", "true", "false"),
    )
    min_chunk_size: int = option(100, "For an embedding, pad a shorter input to this length")
    check: bool = option(True, "Compare with our own output in ONNX Runtime, if it is installed")


@tool(
    usage="<model|model-folder> <out.onnx|out.npz|out.safetensors>",
    example="nnet-export --frame-subsampling-factor=3 final.mdl final.onnx",
    arguments=2,
    options=[Options],
)
def main(arguments: list[str], options: Options) -> None:
    """Write a network as ONNX, or its weights as .npz or .safetensors.

    The graph takes `input` [T, D] and perhaps `ivector` [1, D], and gives `output`: what
    nnet-compute gives when the whole utterance is one chunk.
    """
    source, target = arguments
    form = target.rpartition(".")[2].lower() if options.format == "auto" else options.format
    if form not in _FORMATS:
        raise UsageError("name the output .onnx, .npz or .safetensors, or give --format")
    step = options.frame_subsampling_factor
    xvector = options.xvector == "true"
    if options.streaming + xvector + (form != "onnx") > 1:
        raise UsageError("--streaming and --xvector are for ONNX, and exclude each other")
    if options.end_input and not options.streaming:
        raise UsageError("--end-input is for a streaming graph; add --streaming")
    if step != 1 and (xvector or form != "onnx"):
        raise UsageError("--frame-subsampling-factor applies only to a graph that gives frames")
    if os.path.isdir(source):
        source, nnet, factor = _of_folder(source)
        is_given = FlagSet(options).flags["frame-subsampling-factor"].was_given
        step = step if is_given or xvector else factor
    else:
        nnet = load_model(source).nnet
    if form == "onnx":
        from nnetkit.export.exporting import export_onnx, pools_whole_utterances

        with located(input_name(source)):
            if options.xvector == "auto" and step == 1 and not options.streaming:
                xvector = pools_whole_utterances(nnet)
            min_frames = max(options.min_chunk_size, 1) if xvector else 0
            data = export_onnx(
                nnet, step, options.streaming, min_frames, options.check, options.end_input
            )
    else:
        from nnetkit.export.weight_files import encode_weights
        from nnetkit.nnet.weights import get_weights

        data = encode_weights(get_weights(nnet), form)
    with open_output(target) as stream:
        stream.write(data)
    log.info(f"Wrote {len(data)} bytes")


def _of_folder(path: str) -> tuple[str, Nnet, int]:
    """The model's file, its network and its subsampling factor, as nnet-transcribe finds them."""
    from nnetkit.asr.folder import FolderOptions
    from nnetkit.asr.layouts import open_folder
    from nnetkit.asr.options import RecognizerOptions, settled_options

    raw = Path(path, "final.raw")  # of a network without transitions, such as a speaker model
    is_raw = raw.is_file() and not raw.with_suffix(".mdl").is_file()
    folder = open_folder(Path(path), FolderOptions(model=str(raw) if is_raw else ""))
    if not folder.model:
        raise NnetkitError(f"{path} has no final.mdl, am/final.mdl or final.raw")
    model = load_model(folder.model, allow_commands=False)
    options = settled_options(RecognizerOptions(), folder.settings(), model)
    return folder.model, model.nnet, options.frame_subsampling_factor
