from pathlib import Path

import numpy as np
import pytest

from nnetkit.io.audio import WAVE
from nnetkit.io.holders import MATRIX
from nnetkit.io.tables import TableReader
from tests.support.audio_files import write_wav

SAMPLES = np.random.default_rng(0).integers(-999, 999, 16000).astype(np.int16)


@pytest.fixture(autouse=True)
def files(tool):
    write_wav("a b.wav", SAMPLES, 16000)
    for name, text in {
        "wav.scp": "one a b.wav\ntwo a b.wav\n",
        "feats": "k [ 1\n 3\n 8 ]\n",
        "stats": "[ 4 2\n 16 0 ]",
        "affine": "[ 2 1 ]",
        "vad": "k [ 1 0 1 ]\n",
        "nan": "bad [ 1\n nan ]\n",
        "wide": "k [ 1 2 3 ]\n",
    }.items():
        Path(name).write_text(text)


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("apply-cmvn --norm-vars stats ark:feats", [[-0.5], [0.5], [3]]),
        ("apply-cmvn --reverse stats ark:feats", [[3], [5], [10]]),
        ("apply-cmvn-sliding --cmn-window=1 --min-cmn-window=1 ark:feats", [[0], [1], [2.5]]),
        ("compute-cmvn-stats --weights=ark:vad ark:feats", [[9, 2], [65, 0]]),
        ("add-deltas --delta-order=1 --delta-window=1 ark:feats", [[1, 1], [3, 3.5], [8, 2.5]]),
        ("splice-feats --left-context=1 --right-context=0 ark:feats", [[1, 1], [1, 3], [3, 8]]),
        ("paste-feats --length-tolerance=2 ark:feats ark:wide", [[1, 1, 2, 3]]),
        ("transform-feats affine ark:feats", [[3], [7], [17]]),
        ("select-voiced-frames ark:feats ark:vad", [[1], [8]]),
    ],
)
def test_results(tool, command, expected):
    tool(*command.split(), "ark:out")
    assert dict(TableReader("ark:out", MATRIX))["k"].tolist() == expected


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("add-deltas ark:nan", "nan, key 'bad': there is NaN or infinity in row 1"),
        ("compute-cmvn-stats ark:nan", "key 'bad': there is NaN"),
        ("apply-cmvn stats ark:wide", "dimension 3, but the CMVN statistics are for 1"),
        ("transform-feats affine ark:wide", "dimension 3, but the transform has 2 columns"),
        ("paste-feats ark:feats ark:wide", "all 1 entries were skipped"),
        ("splice-feats scp:wav.scp", "expected a matrix, found WAV audio"),
        ("compute-mfcc-feats ark:wav.scp", "read it with 'scp:'"),
        (
            "compute-mfcc-feats --sample-frequency=8000 scp:wav.scp",
            "'one': the audio's sample rate",
        ),
        ("extract-segments scp:wav.scp wide", "wide, line 1: expected 'utterance recording"),
    ],
)
def test_mistakes(error_of, command, message):
    assert message in error_of(*command.split(), "ark:out")
    assert not Path("out").exists()


def test_features_do_not_depend_on_their_place(tool):
    tool("compute-mfcc-feats", "--write-utt2dur=ark,t:seconds", "scp:wav.scp", "ark:out")
    tool("compute-mfcc-feats", "--output-format=htk", "scp:tac wav.scp |", "ark:htk")
    tool("copy-feats", "--htk-in", "ark:htk", "ark:reversed")
    np.testing.assert_equal(*(dict(TableReader(f"ark:{x}", MATRIX)) for x in ("out", "reversed")))
    durations = tool("wav-to-duration", "scp:wav.scp", "ark,t:-").stdout
    assert Path("seconds").read_text() == durations == "one 1 \ntwo 1 \n"


def test_segments_are_cut_or_named(tool):
    lines = ["\ufeffa\tone 0.25 0.5 ", "", "b one .5 -1", "c one 0.5 1.2", "d one 0 2", "e x 0 1"]
    Path("segments").write_bytes("\r\n".join(lines).encode())
    log = tool("extract-segments", "scp:wav.scp", "segments", "ark:out").stderr
    cut = {key: wave.samples[0] for key, wave in TableReader("ark:out", WAVE)}
    np.testing.assert_equal(
        cut, {"a": SAMPLES[4000:8000], "b": SAMPLES[8000:], "c": SAMPLES[8000:]}
    )
    assert "skipping 'd'" in log and "skipping 'e'" in log and "skipped 2" in log


def test_word_errors(tool, error_of):
    Path("ref").write_text("a one two three\nb four\nc five six\nd seven\n")
    Path("hyp").write_text("d seven\nb four four\na one too\n")
    assert tool("compute-wer", "--mode=all", "ark:ref", "ark:hyp").stdout.splitlines() == [
        "%WER 71.43 [ 5 / 7, 1 ins, 3 del, 1 sub ] [PARTIAL]",
        "%SER 75.00 [ 3 / 4 ]",
        "Scored 4 sentences, 1 not present in hyp.",
    ]
    assert "no hypothesis for 'c'" in error_of("compute-wer", "ark:ref", "ark:hyp")
