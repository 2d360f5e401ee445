"""The folders that the manual's examples of Vosk's API and of speaker embeddings use."""

from pathlib import Path

from tests.support.speech_folders import lookahead_layout, speaker_layout


def furnish():
    lookahead_layout(Path("vosk-model-small-en-us-0.15"))
    speaker_layout(Path("SPEAKER_DIR"))
