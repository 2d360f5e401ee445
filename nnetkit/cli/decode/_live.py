"""nnet-transcribe --live: audio from standard input, and words to standard output."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from nnetkit.asr.formats import Subtitles, json_line
from nnetkit.asr.live import NewWords, live_recognizer, live_segments, live_words
from nnetkit.asr.recordings import pieces_of_stream
from nnetkit.asr.results import Segment, text_of
from nnetkit.asr.transcription import Transcriber
from nnetkit.cli.decode._transcripts import OutputOptions, ctm_lines
from nnetkit.io.files import open_input, open_output
from nnetkit.io.text import encode_text

_KEY = "live"


def transcribe_live(transcriber: Transcriber, output: OutputOptions, raw_rate: float) -> None:
    """`raw_rate` counts only if the input is not an audio file."""
    with open_input("-") as source, open_output("-") as target:
        waves = pieces_of_stream(source, "standard input", raw_rate)
        recognizer, pieces = live_recognizer(transcriber, waves, "standard input")
        if output.chosen_format() == "text":
            texts = _lines(live_words(recognizer, pieces))
        else:
            shift = transcriber.model.decoder.frame_shift
            texts = _formatted(live_segments(recognizer, pieces), output, shift)
        for text in texts:
            target.write(encode_text(text))
            target.flush()


def _lines(updates: Iterable[NewWords]) -> Iterator[str]:
    """A line for each utterance that has words."""
    speaking = None  # the channel whose line is open
    for words, channel, ends_utterance in updates:
        if words:
            before = "" if speaking is None else " " if speaking == channel else "\n"
            yield before + text_of(words)
            speaking = channel
        if ends_utterance and speaking == channel:
            yield "\n"
            speaking = None


def _formatted(
    segments: Iterable[Segment], output: OutputOptions, frame_shift: float
) -> Iterator[str]:
    kind = output.chosen_format()
    if kind == "json":
        yield from map(json_line, segments)
    elif kind == "ctm":
        for segment in segments:
            for fields in ctm_lines(segment, frame_shift):
                yield " ".join([_KEY, *fields]) + "\n"
    else:
        subtitles = Subtitles(kind)
        yield subtitles.header
        yield from (subtitles.cues([segment], segment.end) for segment in segments)
