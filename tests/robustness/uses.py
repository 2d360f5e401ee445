"""What the fuzzer does with a file: read it, and run whatever it holds."""

import copy
import io
import warnings
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from nnetkit.api.model import Model
from nnetkit.base.errors import NnetkitError
from nnetkit.cli.registry import load_tool
from nnetkit.compiler.compile import compile_computation
from nnetkit.compiler.requests import check_simple, chunk_request
from nnetkit.computation.listing import listing
from nnetkit.computation.loop import is_looped
from nnetkit.computation.options import OptimizeOptions
from nnetkit.computation.program import program_from_cache, read_program
from nnetkit.features.ivector import IvectorExtractor, read_ivector_options
from nnetkit.features.segments import read_segments
from nnetkit.io import holders
from nnetkit.io.compressed import compress
from nnetkit.io.tables import TableReader
from nnetkit.io.tokens import Writer
from nnetkit.nnet.loading import load_model_or_config
from nnetkit.nnet.model_file import write_model
from nnetkit.optimize.pipeline import optimize
from nnetkit.runtime.backends import make_backend
from nnetkit.runtime.inference import input_dims
from nnetkit.runtime.program_runner import ProgramRunner
from nnetkit.runtime.streaming.stream import StreamNetwork
from nnetkit.runtime.streaming.utterances import stream_all
from nnetkit.runtime.utterance import UtteranceIo
from nnetkit.train.egs.merging import merge
from nnetkit.train.trainer import Trainer
from tests.support.computer import Computer
from tests.support.differential import random_data
from tests.support.networks import frames


def run_tool(name, *words):
    load_tool(name).run(name, words)


def run_tool_on(words, path):
    run_tool(*(word.format(path) for word in words))


def _way(path, count):
    """One of `count` ways to use a file, picked by its contents so that a run can be repeated."""
    return sum(Path(path).read_bytes()) % count


def read_table(kind, holder, path):
    warnings.simplefilter("error", RuntimeWarning)  # the fuzzer puts the filters back
    with TableReader(f"{kind}:{path}", holder, allow_commands=False) as table:
        for _, value in table:
            holder.write(Writer(io.BytesIO(), True), value)
            if holder is holders.MATRIX:
                compress(value, 2)


def read_all_segments(path):
    list(read_segments(path))


def _compute(nnet, request, computation):
    inputs, derivs = random_data(nnet, request)
    computer = Computer(nnet, computation)
    computer.forward(inputs)
    if derivs:
        computer.backward(derivs)


def run_network(path):
    model = load_model_or_config(path, allow_commands=False)
    nnet, way = model.nnet, _way(path, 8)
    write_model(Writer(io.BytesIO(), way < 4), model)
    for component in nnet.components:
        component.info()
    check_simple(nnet)
    if way == 0:
        Model(model, "fp32")(frames(3, dim=input_dims(nnet)[0]), frames_per_chunk=3)
    else:
        request = chunk_request(nnet, 2, training=way < 4)
        _compute(nnet, request, compile_computation(nnet, request))


def _run_checked(program, way):
    nnet, computation = program.model.nnet, program.computation
    utterances = [UtteranceIo("a", frames(9, dim=2))]
    if is_looped(computation):
        list(stream_all(StreamNetwork.of_program(program, make_backend(nnet, "cpu")), utterances))
        return
    if way == 0:
        list(listing(nnet, computation))
        try:
            optimize(nnet, computation, OptimizeOptions(), check=True)
        except NnetkitError as error:
            raise AssertionError("a computation that passed the checker must optimize") from error
    if way == 1:
        with suppress(NnetkitError):
            utterances[0].features = frames(9, dim=input_dims(nnet)[0])
            list(ProgramRunner(program, make_backend(nnet, "cpu")).compute(utterances))
    _compute(nnet, program.request, computation)


def run_program(path):
    _run_checked(read_program(path), _way(path, 4))


def run_cache(model, path):
    _run_checked(program_from_cache(model, path), _way(path, 4))


class Training:
    """Keeps its trainer, and with it the compiled plans, until an example makes it fail."""

    def __init__(self, holder, nnet, objective):
        self._holder, self._nnet, self._objective = holder, nnet, objective
        self._trainer = None

    def __call__(self, path):
        with TableReader(f"ark:{path}", self._holder) as table:
            examples = list(table)
        for key, example in examples:
            self._holder.write(Writer(io.BytesIO(), _way(path, 4) > 0), example)
            trainer = self._trainer or Trainer(copy.deepcopy(self._nnet), self._objective)
            self._trainer = None
            trainer.step(merge([example] * 2) if _way(path, 3) == 0 else example, key)
            if all(np.isfinite(each.tensor("weights")).all() for each in trainer.nnet.components):
                self._trainer = trainer


def resume_stream(stream, piece, path):
    stream.restore(Path(path).read_bytes())
    stream.feed(piece)
    stream.flush()


def extract_ivectors(option, path):
    extractor = IvectorExtractor(replace(read_ivector_options("extractor.conf"), **{option: path}))
    extractor(frames(25, dim=3), extractor.new_speaker())
