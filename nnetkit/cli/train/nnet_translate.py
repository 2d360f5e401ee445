from __future__ import annotations

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, Any

from nnetkit.base import log
from nnetkit.base.errors import located, quoted
from nnetkit.base.options import option
from nnetkit.cli.tool import tool
from nnetkit.io.files import input_name, open_input, open_output
from nnetkit.io.text import encode_text, stream_lines
from nnetkit.runtime.backends import GpuOptions

if TYPE_CHECKING:
    from nnetkit.seq2seq.models.translator import Translation

_BATCHES_AT_A_TIME = 32  # sources are sorted by length within so many, and then written


@dataclass
class Options(GpuOptions):
    beam: int = option(5, "Hypotheses that are kept at each step; 1 is greedy search")
    n_best: int = option(1, "Above 1: so many lines for each source, as 'N ||| text ||| score'")
    batch_size: int = option(64, "Sentences that are searched together")
    length_penalty: float = option(1.0, "Rank by log-probability / length to this power")
    precision: str = option(
        "fp32",
        "The number format of matrix products; int8 is for the CPU, tf32 and fp16 for a GPU",
        choices=("fp32", "tf32", "fp16", "bf16", "int8"),
    )
    num_threads: int = option(1, "CPU threads that compute; the output is the same for any number")
    attention: str = option("", "An SVG file for the attention map of the first source")
    write_programs: str = option("", "A folder for the model's computations, which nnet-show lists")


@tool(
    usage="<model> <source> <target>",
    example="nnet-translate --beam=5 exp/de-en/final.model test.de test.en",
    arguments=3,
    options=[Options],
)
def main(arguments: list[str], options: Options) -> None:
    """Translate with a model from nnet-seq-train: a line out for each line in, in order.

    For a model of audio the source is a table of features, and each line starts with its key.
    An empty source gives an empty translation. One that is too long is translated in parts.
    """
    from nnetkit.seq2seq.models.attention_map import attention_svg
    from nnetkit.seq2seq.models.features import check_source_kind
    from nnetkit.seq2seq.models.model_file import load_model
    from nnetkit.seq2seq.models.translator import Translator

    path, source, target = arguments
    model = load_model(path, allow_commands=True)
    keyed = model.front is not None  # features come with keys, and lines of text do not
    check_source_kind(source, keyed)
    translator = Translator(
        model,
        beam=options.beam,
        n_best=options.n_best,
        length_penalty=options.length_penalty,
        batch_size=options.batch_size,
        threads=options.num_threads,
        precision=options.usable(options.precision),
        backend=options.backend_name(),
    )
    start = time.perf_counter()
    entries, sentences, tokens = _entries(source, keyed), 0, 0
    with open_output(target) as stream:
        while window := list(islice(entries, _BATCHES_AT_A_TIME * options.batch_size)):
            keys, places, sources = zip(*window)
            for key, best in zip(keys, translator.translate(sources, places)):
                stream.write(encode_text(_lines(key, best, options.n_best, keyed)))
                sentences, tokens = sentences + 1, tokens + len(best[0].ids)
            stream.flush()
            if options.attention and sentences == len(window):
                with located(places[0]), open_output(options.attention) as picture:
                    picture.write(attention_svg(translator, sources[0]).encode())
    seconds = time.perf_counter() - start
    log.info(
        f"Translated {sentences} sentences into {tokens} tokens in {seconds:.2f} s: "
        f"{sentences / seconds:.1f} sentences/s, {tokens / seconds:.0f} tokens/s"
    )
    if options.write_programs:
        translator.sessions[0].write_programs(options.write_programs)


def _entries(source: str, keyed: bool) -> Iterator[tuple[str, str, Any]]:
    """(key, place, source). A line's key is its number, from 0."""
    if keyed:
        from nnetkit.seq2seq.models.features import read_features

        for key, features in log.progress(read_features(source)):
            yield key, f"{source}, utterance {quoted(key)}", features
        return
    name = input_name(source)
    with open_input(source) as stream:
        for number, line in enumerate(log.progress(stream_lines(stream, name), "line")):
            yield str(number), f"{name}, line {number + 1}", line


def _lines(key: str, best: list[Translation], count: int, keyed: bool) -> str:
    if count == 1:
        return (f"{key} {best[0].text}".rstrip() if keyed else best[0].text) + "\n"
    pairs = [(each.text, each.score) for each in best] + [("", -math.inf)] * (count - len(best))
    return "".join(f"{key} ||| {text} ||| {score:.4f}\n" for text, score in pairs)
