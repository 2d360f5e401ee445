"""Counts errors on the utterances that training did not see, and chooses a model by them."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence

from nnetkit.adapt.corpus import Speech
from nnetkit.asr.model import SpeechModel
from nnetkit.asr.recordings import Recording
from nnetkit.asr.transcription import Transcriber
from nnetkit.base.errors import NnetkitError
from nnetkit.decode.error_rate import word_errors
from nnetkit.io.audio import Wave

# The candidates: shares of the way from the old parameters to the tuned ones, likeliest first.
SHARES = (0.75, 1.0, 0.5, 0.25)
_CLEAR_GAIN = 20  # errors; a smaller gain cannot tell good candidates apart
_CHANCE = 2  # errors by which two equally good ones may differ
_GAIN_TO_KEEP = 0.9
_HOPELESS = 0.8  # a model that says nothing has an error rate of 1, so beating that proves little
_NOT_SPEECH = re.compile(r"<.*>|\[.*\]|!sil")


def _is_wide(character: str) -> bool:
    return unicodedata.east_asian_width(character) in "WF"


def scored_tokens(words: Iterable[str]) -> list[str]:
    """Without case, punctuation and tags such as [noise].

    Each character of Korean, Chinese and Japanese is a token, since the spaces of a transcript are
    not those of a model's words.
    """
    spaced = []
    for word in (unicodedata.normalize("NFC", each).casefold() for each in words):
        if _NOT_SPEECH.fullmatch(word):
            continue
        for character in word:
            category = unicodedata.category(character)
            if category == "Pd":  # a hyphen or a dash
                spaced.append(" ")
            elif category[0] not in "PC":
                spaced.append(f" {character} " if _is_wide(character) else character)
        spaced.append(" ")
    return "".join(spaced).split()


class HeldOut:
    def __init__(self, speech: Sequence[Speech]) -> None:
        self.speech = speech
        self._references = [scored_tokens(each.transcript) for each in speech]
        tokens = [token for each in self._references for token in each]
        self.size = len(tokens)
        mostly_wide = 2 * sum(_is_wide(token[0]) for token in tokens) > len(tokens)
        self.unit = "characters" if mostly_wide else "words"

    def errors(self, model: SpeechModel) -> int:
        """In the words that nnet-transcribe gives with this model."""
        recordings = (Recording(s.key, [Wave(s.samples[None], s.rate)]) for s in self.speech)
        transcriber = Transcriber(model, confidences=False, threads=model.device.num_threads)
        total = 0
        for result, reference in zip(transcriber.transcribe(recordings), self._references):
            if isinstance(result, NnetkitError):
                raise result
            total += sum(word_errors(reference, scored_tokens(result.text.split())))
        return total

    def described(self, errors: int) -> str:
        return f"{errors} of {self.size} {self.unit} ({100 * errors / max(self.size, 1):.1f}%)"


def chosen_share(before: int, errors: Mapping[float, int], size: int) -> float:
    """One of SHARES, or 0 for the old model. `size` is the number of held-out tokens.

    The less the parameters move, the better the model stays on the speech that it was made for.
    """
    allowed = {
        share: errors[share]
        for share in SHARES
        if errors[share] <= before and errors[share] < _HOPELESS * size
    }
    gain = before - min(allowed.values(), default=before)
    if gain >= _CLEAR_GAIN:
        return min(share for share in allowed if before - allowed[share] >= _GAIN_TO_KEEP * gain)
    if gain:
        enough = max(gain - _CHANCE, 1)
        return next(share for share in allowed if before - allowed[share] >= enough)
    return next((share for share in allowed if share <= 0.5), 0.0)
