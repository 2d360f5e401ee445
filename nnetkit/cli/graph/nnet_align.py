from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, NamedTuple

from nnetkit.asr.alignment import (
    Aligned,
    Aligner,
    AlignOptions,
    DecoderGraphs,
    LexiconGraphs,
    TypedWord,
    network_input,
)
from nnetkit.asr.folder import FolderOptions, ModelFolder
from nnetkit.asr.formats import ctm_fields
from nnetkit.asr.graph_words import GraphDecoder
from nnetkit.asr.layouts import CtcFolder, open_folder
from nnetkit.asr.model import SpeechModel
from nnetkit.asr.results import Word
from nnetkit.asr.textgrid import textgrid
from nnetkit.base import log
from nnetkit.base.errors import NnetkitError, UsageError, located
from nnetkit.base.options import option
from nnetkit.cli.graph._inputs import InputOptions, load_inputs, phone_names, uses_lookahead_graph
from nnetkit.cli.graph._utterances import Excerpt, Utterances
from nnetkit.cli.tool import tool
from nnetkit.io.files import open_output
from nnetkit.io.holders import INT_VECTOR
from nnetkit.io.tables import TableWriter
from nnetkit.io.text import encode_text
from nnetkit.runtime.backends import DeviceOptions
from nnetkit.runtime.utterance import UtteranceIo


@dataclass
class Options:
    phone_ctm: str = option("", "Write the phones' times to this file")
    textgrid_dir: str = option("", "Write a Praat TextGrid for each utterance into this folder")
    alignments: str = option("", "Write Kaldi's alignments to this wspecifier, such as ark:ali.1")
    use_segments: bool = option(True, "With a segments file, a CTM has the recordings' times")
    channel: int = option(-1, "The channel to use, from 0; -1 mixes all")


class _Utterance(NamedTuple):
    key: str
    words: list[TypedWord]
    excerpt: Excerpt


@tool(
    usage="<model-folder> <data-folder> <ctm-out>",
    example="nnet-align --textgrid-dir=grids MODEL_DIR data/train out.ctm",
    arguments=3,
    options=[Options, AlignOptions, InputOptions, FolderOptions, DeviceOptions],
)
def main(
    arguments: list[str],
    options: Options,
    search: AlignOptions,
    inputs: InputOptions,
    files: FolderOptions,
    device: DeviceOptions,
) -> None:
    """Write when each word of a transcript is spoken.

    The data folder has wav.scp, text and perhaps segments. The model's folder needs a lexicon and a
    tree, or else a lookahead graph. Each utterance that cannot be aligned is named and makes the
    exit status 1; the results of the others are kept.
    """
    model_folder, data_folder, ctm_name = arguments
    if options.channel < -1:
        raise UsageError(f"--channel={options.channel} must be -1, or count from 0")
    failed: list[str] = []
    with ExitStack() as stack:
        data = stack.enter_context(closing(Utterances(Path(data_folder), options.channel)))
        model, aligner = _load(open_folder(Path(model_folder), files), inputs, search, device)
        outputs = _Outputs(stack, ctm_name, options, aligner.frame_shift)
        results = _align_all(model, aligner, data, device.num_threads, failed)
        for utterance, aligned in log.progress(results, total=len(data.keys)):
            outputs.write(utterance, aligned)
        if len(failed) == len(data.keys):
            raise NnetkitError(f"no utterance of {data_folder} could be aligned")
    if failed:
        raise NnetkitError(
            f"{len(failed)} of {len(data.keys)} utterances could not be aligned, as named above; "
            "the others were written"
        )
    log.info(f"Aligned {len(data.keys)} utterances")


def _load(
    folder: ModelFolder, inputs: InputOptions, search: AlignOptions, device: DeviceOptions
) -> tuple[SpeechModel, Aligner]:
    if isinstance(folder, CtcFolder):
        raise NnetkitError(f"{folder.root} holds a CTC model; alignment needs one with HMMs")
    graphs: LexiconGraphs | DecoderGraphs
    if uses_lookahead_graph(folder, inputs):
        model = SpeechModel(folder, device=device)
        assert isinstance(model.decoder, GraphDecoder)
        model.decoder.timer.warn_if_rough()
        graphs = DecoderGraphs(model)
    else:
        hmms, _, lexicon, pause = load_inputs(folder, inputs)
        model = SpeechModel(folder, device=device, with_decoder=False)
        graphs = LexiconGraphs(hmms, lexicon, pause)
    return model, Aligner(model, graphs, phone_names(folder, inputs), search)


def _align_all(
    model: SpeechModel, aligner: Aligner, data: Utterances, threads: int, failed: list[str]
) -> Iterator[tuple[_Utterance, Aligned]]:
    """The network takes utterances in batches, so some wait between reading and aligning."""
    waiting: deque[_Utterance] = deque()

    def fail(key: str, error: NnetkitError) -> None:
        log.warn(f"Not aligned: {error}")
        failed.append(key)

    def readable() -> Iterator[UtteranceIo]:
        for key in data.keys:
            try:
                transcript = data.transcript(key)
                samples, rate, excerpt = data.audio(key)
                with located(place := data.text.place(key)):
                    words = aligner.look_up(transcript, place)
                    features = network_input(model, key, samples, rate)
            except NnetkitError as error:
                fail(key, error)
                continue
            waiting.append(_Utterance(key, words, excerpt))
            yield features

    has_ivectors = model.pipeline.extractor is not None
    for scored in model.inference.compute(readable(), has_ivectors, threads):
        utterance = waiting.popleft()
        try:
            with located(data.text.place(utterance.key)):
                aligned = aligner.align(utterance.words, scored.output)
        except NnetkitError as error:
            fail(utterance.key, error)
            continue
        yield utterance, aligned


class _Outputs:
    """The files get their names when `stack` closes."""

    def __init__(self, stack: ExitStack, ctm: str, options: Options, frame_shift: float) -> None:
        self._options, self._frame_shift = options, frame_shift
        self._word_ctm = stack.enter_context(open_output(ctm))
        self._phone_ctm, self._alignments = None, None
        if options.phone_ctm:
            self._phone_ctm = stack.enter_context(open_output(options.phone_ctm))
        if options.alignments:
            self._alignments = stack.enter_context(TableWriter(options.alignments, INT_VECTOR))

    def write(self, utterance: _Utterance, aligned: Aligned) -> None:
        self._write_ctm(self._word_ctm, utterance, aligned.words)
        if self._phone_ctm:
            self._write_ctm(self._phone_ctm, utterance, aligned.phones)
        if self._alignments:
            self._alignments.write(utterance.key, aligned.transitions)
        if self._options.textgrid_dir:
            folder = Path(self._options.textgrid_dir)
            folder.mkdir(parents=True, exist_ok=True)
            # A key is not a path. Escaping % too keeps the names of any two keys apart.
            name = "".join(f"%{ord(c):02X}" if c in "%/\\|\0" else c for c in utterance.key)
            tiers = {"words": aligned.words, "phones": aligned.phones}
            with open_output(str(folder / f"{name}.TextGrid"), allow_commands=False) as stream:
                stream.write(encode_text(textgrid(tiers, utterance.excerpt.duration)))

    def _write_ctm(self, stream: BinaryIO, utterance: _Utterance, labels: list[Word]) -> None:
        name, channel, offset, _ = utterance.excerpt
        if not self._options.use_segments:
            name, channel, offset = utterance.key, 0, 0.0
        for label in labels:
            moved = label._replace(start=offset + label.start, end=offset + label.end)
            fields = ctm_fields(moved, channel, self._frame_shift)
            stream.write(encode_text(" ".join([name, *fields]) + "\n"))
