"""Transcripts as CTM, JSON and subtitles."""

from __future__ import annotations

import json
import re
import textwrap
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any

from nnetkit.asr.results import Segment, Transcript, Word, text_of

# What broadcasters ask of a subtitle.
_LINE_CHARACTERS = 42
_CUE_CHARACTERS = 76  # two lines, with room for where they break
_CUE_SECONDS = 6.0
_SHORTEST_CUE_SECONDS = 1.0  # if the next one leaves the time

_WORD_JOINER = "\u2060"  # it takes no room and shows nothing


def ctm_fields(word: Word, channel: int, frame_shift: float) -> list[str]:
    """The channel counted from 1, the start, the length, the word and perhaps its confidence."""
    digits = 2 if abs(frame_shift * 100 - round(frame_shift * 100)) < 1e-6 else 3
    start, end = round(word.start, digits), round(word.end, digits)
    fields = [str(channel + 1), f"{start:.{digits}f}", f"{end - start:.{digits}f}", word.text]
    return fields if word.confidence is None else [*fields, f"{word.confidence:.2f}"]


def _word_object(word: Word) -> dict[str, Any]:
    times = {"word": word.text, "start": round(word.start, 3), "end": round(word.end, 3)}
    return times if word.confidence is None else {**times, "confidence": round(word.confidence, 4)}


def _segment_object(segment: Segment) -> dict[str, Any]:
    described = {
        "start": round(segment.start, 3),
        "end": round(segment.end, 3),
        "channel": segment.channel,
        "text": segment.text,
        "words": list(map(_word_object, segment.words)),
    }
    if segment.alternatives:
        described["alternatives"] = [
            {
                "text": each.text,
                "log_likelihood": round(each.log_likelihood, 3),
                "words": list(map(_word_object, each.words)),
            }
            for each in segment.alternatives
        ]
    return described


def json_line(result: Transcript | Segment) -> str:
    if isinstance(result, Segment):
        described = _segment_object(result)
    else:
        described = {"key": result.key, "duration": round(result.duration, 3), "text": result.text}
        described["segments"] = list(map(_segment_object, result.segments))
    line = json.dumps(described, ensure_ascii=False)
    # Bytes of a name that are not UTF-8 would make the whole line unreadable.
    return line.encode(errors="backslashreplace").decode() + "\n"


def _cues(segment: Segment) -> Iterator[Segment]:
    """Parts that are short enough to read. One that grows too long is cut at a pause."""
    for speech in segment._replace(alternatives=()).between_pauses():
        words: list[Word] = []
        for word in speech.words:
            words.append(word)
            while len(words) > 1 and (
                len(text_of(words)) > _CUE_CHARACTERS or word.end - words[0].start > _CUE_SECONDS
            ):
                places = range(len(words) - 1, (len(words) - 1) // 2, -1)
                cut = max(places, key=[0, *_gaps(words)].__getitem__)
                yield speech._replace(
                    words=words[:cut], start=words[0].start, end=words[cut - 1].end
                )
                words = words[cut:]
        yield speech._replace(words=words, start=words[0].start)


def _gaps(words: list[Word]) -> list[float]:
    return [round(after.start - before.end, 2) for before, after in pairwise(words)]


def _timestamp(seconds: float, decimal_mark: str) -> str:
    whole, milliseconds = divmod(round(seconds * 1000), 1000)
    return (
        f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}{decimal_mark}{milliseconds:03}"
    )


def _srt_text(line: str) -> str:
    """SRT has no escapes, and players would take <unk> for a tag and drop it."""
    return re.sub(r"[<{]|--(?=>)|&(?=#?\w+;)|\\(?=[Nnh])", rf"\g<0>{_WORD_JOINER}", line)


def srt_cue(number: int, start: float, end: float, lines: Iterable[str]) -> str:
    times = f"{_timestamp(start, ',')} --> {_timestamp(end, ',')}"
    return "\n".join([str(number), times, *map(_srt_text, lines), "\n"])


class Subtitles:
    """The text of one file, `srt` or `vtt`, piece by piece."""

    def __init__(self, kind: str) -> None:
        self._is_srt = kind == "srt"
        self._count = 0
        self.header = "" if self._is_srt else "WEBVTT\n\n"

    def cues(self, segments: Iterable[Segment], until: float) -> str:
        """No cue is made to last beyond `until`."""
        cues = sorted((cue for each in segments for cue in _cues(each)), key=lambda cue: cue.start)
        limits = [*(cue.start for cue in cues[1:]), until]
        return "".join(map(self._text_of_cue, cues, limits))

    def _text_of_cue(self, cue: Segment, limit: float) -> str:
        self._count += 1
        end = max(cue.end, min(cue.start + _SHORTEST_CUE_SECONDS, limit))
        lines = textwrap.wrap(
            cue.text, _LINE_CHARACTERS, break_long_words=False, break_on_hyphens=False
        )
        if self._is_srt:
            return srt_cue(self._count, cue.start, end, lines)
        times = f"{_timestamp(cue.start, '.')} --> {_timestamp(end, '.')}"
        import html  # here, as its table of entities would slow every start

        return "\n".join([times, *(html.escape(line, quote=False) for line in lines), "\n"])
