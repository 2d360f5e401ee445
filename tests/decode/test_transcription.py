import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile

from nnetkit.asr.folder import FolderOptions, ModelFolder
from nnetkit.asr.transcription import TranscribeOptions, Transcriber
from nnetkit.io.audio import WAVE
from nnetkit.io.holders import MATRIX
from nnetkit.io.scripts import read_value
from nnetkit.io.tables import TableReader
from nnetkit.runtime.backends import DeviceOptions
from tests.support import toy_recognizer as toy

EXTRACTOR = Path(__file__).parents[1] / "features/data/ivector"
EXTRACTOR_FILES = {
    "cmvn-config": ("cmvn.conf", "online_cmvn.conf"),
    "splice-config": ("splice.conf", "splice.conf"),
    "lda-matrix": ("final.mat", "final.mat"),
    "global-cmvn-stats": ("global.stats", "global_cmvn.stats"),
    "diag-ubm": ("final.dubm", "final.dubm"),
    "ivector-extractor": ("final.ie", "final.ie"),
}


def copy_extractor(folder):
    folder.mkdir(parents=True)
    for source, name in EXTRACTOR_FILES.values():
        shutil.copy(EXTRACTOR / source, folder / name)


def vosk_layout(root):
    toy.write_model(root / "am/final.mdl", 3)
    toy.write_graph(root / "graph/HCLG.fst", "const", with_words=True)
    toy.write_text(root / "conf/fbank.conf", toy.FBANK_CONF)
    toy.write_text(root / "conf/model.conf", "--beam=11\n--endpoint.silence-phones=1\n")
    copy_extractor(root / "ivector")
    return root, 100


def online_layout(root):
    old = "/home/somebody/exp/chain/tdnn_online"
    toy.write_model(root / "final.mdl", 3)
    toy.write_graph(root / "graph_small/HCLG.fst")
    toy.write_text(root / "graph_small/words.txt", toy.WORDS)
    toy.write_text(root / "conf/f.conf", toy.FBANK_CONF)
    toy.write_text(
        root / "conf/online.conf",
        f"--feature-type=fbank\r\n--fbank-config={old}/conf/f.conf\r\n"
        f"--ivector-extraction-config={old}/conf/ie.conf\r\n",
    )
    lines = [f"--{key}={old}/ie/{name}\n" for key, (_, name) in EXTRACTOR_FILES.items()]
    toy.write_text(root / "conf/ie.conf", "".join(lines) + "--max-count=1")
    copy_extractor(root / "ie")
    return root, 1


def recipe_layout(root):
    toy.write_model(root / "exp/chain/tdnn/final.mdl", 3)
    toy.write_text(root / "exp/chain/tdnn/cmvn_opts", "--norm-means=false --norm-vars=false\n")
    toy.write_graph(root / "exp/chain/tree_sp/graph/HCLG.fst")
    toy.write_text(root / "exp/chain/tree_sp/graph/words.txt", toy.WORDS)
    toy.write_text(root / "conf/fbank_hires.conf", toy.FBANK_CONF)
    copy_extractor(extractor := root / "exp/nnet3/extractor")
    (extractor / "splice.conf").unlink()
    toy.write_text(extractor / "splice_opts", "--left-context=1 --right-context=1\n")
    return root / "exp/chain/tdnn", 0


def recipe_root_layout(root):
    return root, recipe_layout(root)[1]


def transcriber_of(folder, **given):
    return Transcriber(
        ModelFolder(folder, FolderOptions()), TranscribeOptions(**given), DeviceOptions()
    )


def only_matrix(rspecifier):
    with TableReader(rspecifier, MATRIX) as reader:
        ((_, matrix),) = reader
    return matrix


@pytest.fixture
def utterance_of(folder, tool):
    """What a folder's front end makes of a.wav, whose plain features are in raw.ark."""
    toy.write_audio("a.wav", "low high")
    Path("wav.scp").write_text("a a.wav\n")
    Path("spk2utt").write_text("a a\n")
    tool("compute-fbank-feats", "--config=m/fbank.conf", "scp:wav.scp", "ark:raw.ark")
    wave = read_value("a.wav", WAVE)
    return lambda root: transcriber_of(root).frontend.utterance("a", wave.samples[0], wave.rate)


@pytest.mark.parametrize("layout", [vosk_layout, online_layout, recipe_layout, recipe_root_layout])
def test_layouts_with_ivectors(tmp_path, tool, utterance_of, layout):
    root, max_count = layout(tmp_path / "a model")
    assert tool("nnet-transcribe", root, "a.wav").stdout == "a low high \n"
    flags = [f"--{key}={EXTRACTOR / name}" for key, (name, _) in EXTRACTOR_FILES.items()]
    flags.append(f"--max-count={max_count}")
    tool("ivector-extract-online2", *flags, "ark:spk2utt", "ark:raw.ark", "ark:iv.ark")
    np.testing.assert_array_equal(utterance_of(root).ivectors, only_matrix("ark:iv.ark"))


def test_cmvn_follows_the_folder(folder, tool, utterance_of):
    raw = only_matrix("ark:raw.ark")
    np.testing.assert_array_equal(utterance_of(folder).features, raw)
    (folder / "cmvn_opts").write_text("--norm-means=true --norm-vars=true\n")
    expected = (raw - raw.mean(0)) / raw.std(0)
    np.testing.assert_allclose(utterance_of(folder).features, expected, atol=1e-4)
    (folder / "online_cmvn").touch()
    stats = shutil.copy(EXTRACTOR / "global.stats", folder / "global_cmvn.stats")
    tool("apply-cmvn-online", "--norm-vars", stats, "ark:raw.ark", "ark:online.ark")
    np.testing.assert_array_equal(utterance_of(folder).features, only_matrix("ark:online.ark"))


def test_settings_come_from_flags_then_the_folder(folder):
    def settings(**given):
        transcriber = transcriber_of(folder, **given)
        search, chunks = transcriber.decoder.options, transcriber.inference.options
        return chunks.frame_subsampling_factor, search.acoustic_scale, search.beam

    assert settings() == (1, 0.1, 15)
    (folder / "frame_subsampling_factor").write_text("3\n")
    assert settings() == (3, 1, 15)
    toy.write_text(folder / "conf/model.conf", "--beam=11\n--lattice-beam=4\n")
    assert settings() == (3, 1, 11)
    assert settings(beam=9.0, acoustic_scale=0.5) == (3, 0.5, 9)


def test_priors_are_divided_out(folder, tool):
    toy.write_audio("a.wav", "")
    assert tool("nnet-transcribe", "m", "a.wav").stdout == "a \n"
    toy.write_model(folder / "final.mdl", priors=[0.5, 0.5, 1e-15])
    assert tool("nnet-transcribe", "m", "a.wav").stdout == "a high \n"


def test_formats_rates_order_and_times(folder, tool):
    toy.write_audio("my talk.flac", "high low low", 44100)
    toy.write_audio("b.wav", "low")
    soundfile.write("tiny.wav", np.zeros(10), 8000)
    done = tool("nnet-transcribe", "m", "tiny.wav", "my talk.flac", "cat tiny.wav |", "b.wav")
    assert done.stdout == "tiny \nmy_talk high low low \naudio-3 \nb low \n"
    assert "44100 Hz, to 8000 Hz" in done.stderr and "2 recordings, failed for 2" in done.stderr
    key, _, start, length, word = tool("nnet-transcribe", "--ctm", "m", "b.wav").stdout.split()
    assert (key, word) == ("b", "low")
    assert [float(start), float(length)] == pytest.approx([0.3, 0.3], abs=0.031)


def test_everything_missing_is_named(folder, error_of):
    assert "nowhere does not exist" in error_of("nnet-transcribe", "nowhere", "a.wav")
    Path("bare").mkdir()
    line = error_of("nnet-transcribe", "bare", "a.wav")
    assert all(name in line for name in ("final.mdl", "HCLG.fst", "mfcc.conf", "words.txt"))
    toy.write_model(folder / "final.mdl", 3)
    assert "final.ie" in error_of("nnet-transcribe", "m", "a.wav")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("fbank.conf", "--sample-frequency=8000", "dimension 3, but m/fbank.conf gives 23"),
        ("conf/online.conf", "--add-pitch=true", "pitch features"),
        ("conf/online.conf", "--feature-type=plp", "'plp' features"),
        ("conf/online.conf", "--mfcc-config=touch ran |", "lacks touch ran |"),
        ("frame_subsampling_factor", "three", "expected a positive integer"),
    ],
)
def test_folder_that_cannot_be_used(folder, error_of, name, text, message):
    toy.write_text(folder / name, text)
    assert message in error_of("nnet-transcribe", "m", "a.wav")
    assert not Path("ran").exists()


def test_graph_must_be_whole_and_unambiguous(folder, error_of):
    (folder / "HCLG.fst").rename(folder / "HCLr.fst")
    assert "needs a whole HCLG.fst" in error_of("nnet-transcribe", "m", "a.wav")
    for name in ("graph_a", "graph_b"):
        toy.write_graph(folder / name / "HCLG.fst")
    assert "--graph must choose among" in error_of("nnet-transcribe", "m", "a.wav")


def test_digits_give_kaldis_words(folder, shared, shell, tmp_path):
    model = shared / "digits-model"
    expected = (model / "hyp-isolated.txt").read_text()
    keys = [line.split()[0] for line in expected.splitlines()]
    lines = [f"{key} {shared}/corpora/fsdd/recordings/{key}.wav\n" for key in keys]
    (tmp_path / "wav.scp").write_text("".join(lines))
    (tmp_path / "d").symlink_to(model)
    assert shell("nnet-transcribe d scp:wav.scp").stdout == expected
    piped = """compute-mfcc-feats --config=d/mfcc.conf scp:wav.scp ark:- |
        nnet-compute --frame-subsampling-factor=3 d/final.mdl ark:- ark:- |
        nnet-decode --acoustic-scale=1 --word-symbol-table=d/words.txt d/final.mdl d/HCLG.fst \\
          ark:- ark,t:-"""
    assert shell(piped).stdout == expected
