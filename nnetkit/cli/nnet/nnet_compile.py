from __future__ import annotations

import math
from dataclasses import dataclass

from nnetkit.base import log
from nnetkit.base.errors import UsageError, located
from nnetkit.base.options import option
from nnetkit.cli.tool import tool
from nnetkit.compiler.compile import compile_computation
from nnetkit.compiler.requests import check_simple, chunk_request
from nnetkit.compiler.time_use import time_use
from nnetkit.computation.program import Program, program_from_cache, write_program
from nnetkit.io.files import input_name
from nnetkit.nnet.loading import load_model_or_config
from nnetkit.nnet.model_file import StoredModel
from nnetkit.nnet.network import Nnet

_MAX_ROWS = 1 << 22
_KALDI_CHUNK, _FAST_CHUNK, _STREAM_CHUNK = 50, 600, 20


@dataclass
class Options:
    num_frames: int = option(
        0,
        f"Input frames in a chunk, without context. 0 means {_KALDI_CHUNK}, as in nnet-compute, "
        f"or {_FAST_CHUNK} where the output cannot depend on it, or {_STREAM_CHUNK} in a loop",
    )
    num_sequences: int = option(1, "Chunks that run side by side")
    frame_subsampling_factor: int = option(1, "Frames for each output; 3 for chain models")
    extra_left_context: int = option(0, "Frames before each chunk, for a recurrence to warm up")
    extra_right_context: int = option(0, "Frames after each chunk, for a backward recurrence")
    training: bool = option(False, "Compile the backward pass too, with the model's derivative")
    input_derivs: bool = option(False, "Compile a backward pass that gives the inputs' derivatives")
    looped: bool = option(False, "Compile a loop that carries its state from chunk to chunk")
    from_cache: str = option("", "Take the request and computation from this cache of Kaldi's")
    use_shortcut: bool = option(True, "Work out one sequence, and repeat it")
    srand: int = option(0, "Seed for the parameters, if a config is given")
    binary: bool = option(True, "Write binary; false gives readable text")


@tool(
    usage="<model|config|xconfig> <program>",
    example="nnet-compile --frame-subsampling-factor=3 final.mdl - | nnet-optimize - program",
    arguments=2,
    options=[Options],
)
def main(arguments: list[str], options: Options) -> None:
    """Compile a network into a program: the model, a request, and its unoptimized computation."""
    source, target = arguments
    for name, lowest in _LOWEST.items():
        value = getattr(options, name)
        if not lowest <= value <= _MAX_ROWS:
            flag = f"--{name.replace('_', '-')}={value}"
            raise UsageError(f"bad value in '{flag}': expected {lowest} to {_MAX_ROWS}")
    alone = Options(from_cache=options.from_cache, srand=options.srand, binary=options.binary)
    if options.from_cache and options != alone:
        log.warn("the request comes from the cache, so the options that shape one are ignored")
    model = load_model_or_config(source, options.srand)
    if options.from_cache:
        program = program_from_cache(model, options.from_cache)
    else:
        with located(input_name(source)):
            program = _compiled(model, options)
    write_program(program, target, options.binary)
    computation = program.computation
    log.info(f"{len(computation.commands)} commands on {len(computation.matrices) - 1} matrices")


_LOWEST = {
    "num_frames": 0,
    "num_sequences": 1,
    "frame_subsampling_factor": 1,
    "extra_left_context": 0,
    "extra_right_context": 0,
}


def _chunk_frames(nnet: Nnet, options: Options) -> int:
    frames = options.num_frames
    if not frames:
        free = not options.training and nnet.find_node("ivector") is None and time_use(nnet).finite
        frames = _FAST_CHUNK if free else _KALDI_CHUNK
    unit = math.lcm(options.frame_subsampling_factor, nnet.modulus)
    if frames % unit and options.num_frames:
        log.info(f"Rounding --num-frames={frames} up to a multiple of {unit}")
    return -(-frames // unit) * unit


def _looped(model: StoredModel, options: Options) -> Program:
    from nnetkit.compiler.looped import stream_layout
    from nnetkit.runtime.streaming.compiling import compile_looped

    if options.training or options.input_derivs or options.extra_right_context:
        raise UsageError("--looped goes with neither derivatives nor --extra-right-context")
    frames, step = options.num_frames or _STREAM_CHUNK, options.frame_subsampling_factor
    layout = stream_layout(model.nnet, frames, step, options.extra_left_context)
    if (layout.chunk + layout.left) * options.num_sequences > _MAX_ROWS:
        raise UsageError(f"frames times sequences is limited to {_MAX_ROWS}")
    return compile_looped(model, layout, options.num_sequences)


def _compiled(model: StoredModel, options: Options) -> Program:
    nnet, step = model.nnet, options.frame_subsampling_factor
    check_simple(nnet)
    nnet.set_test_mode(not options.training)
    if options.looped:
        return _looped(model, options)
    frames, extra = (
        _chunk_frames(nnet, options),
        (options.extra_left_context, options.extra_right_context),
    )
    if (frames + sum(extra)) * options.num_sequences > _MAX_ROWS:
        raise UsageError(f"frames times sequences is limited to {_MAX_ROWS}")
    request = chunk_request(
        nnet, frames, options.num_sequences, step, options.training, options.input_derivs, extra
    )
    return Program(model, request, compile_computation(nnet, request, options.use_shortcut), step)
