import hashlib
import shutil
from pathlib import Path

import numpy as np
import pytest

import nnetkit
from nnetkit import NnetkitError, load_speech_model
from nnetkit.features.pipeline import OnlineFeatures
from tests.support import toy_recognizer as toy
from tests.support.audio_files import write_wav
from tests.support.speech_folders import (
    EXTRACTOR,
    EXTRACTOR_FILES,
    copy_extractor,
    online_layout,
    recipe_layout,
    tones,
    vosk_layout,
)

SAMPLES = tones("low high")
MFCC_CONF = toy.FBANK_CONF + "--num-ceps=3\n"


def recipe_root_layout(root):
    recipe_layout(root)
    return root


def only_matrix(rspecifier):
    ((_, matrix),) = nnetkit.TableReader(rspecifier)
    return matrix


def network_input(root):
    stream = OnlineFeatures(load_speech_model(root).pipeline, 8000)
    stream.accept(SAMPLES)
    stream.finish()
    return stream.take_as_utterance(stream.available)


@pytest.fixture
def raw(folder, tool):
    """The plain features of a.wav, which are in raw.ark too."""
    write_wav("a.wav", SAMPLES, 8000)
    Path("wav.scp").write_text("a a.wav\n")
    Path("spk2utt").write_text("a a\n")
    tool("compute-fbank-feats", "--config=m/fbank.conf", "scp:wav.scp", "ark:raw.ark")
    return only_matrix("ark:raw.ark")


@pytest.mark.parametrize(
    ("layout", "max_count"),
    [(vosk_layout, 100), (online_layout, 1), (recipe_layout, 0), (recipe_root_layout, 0)],
)
def test_layouts_with_ivectors(tmp_path, tool, raw, layout, max_count):
    root = layout(tmp_path / "a model")
    assert tool("nnet-transcribe", root, "a.wav").stdout == "a low high \n"
    flags = [f"--{key}={EXTRACTOR / name}" for key, (name, _) in EXTRACTOR_FILES.items()]
    flags.append(f"--max-count={max_count}")
    tool("ivector-extract-online2", *flags, "ark:spk2utt", "ark:raw.ark", "ark:iv.ark")
    np.testing.assert_array_equal(network_input(root)[1], only_matrix("ark:iv.ark"))


def test_cmvn_follows_the_folder(folder, tool, raw):
    np.testing.assert_array_equal(network_input(folder)[0], raw)
    stats = shutil.copy(EXTRACTOR / "global.stats", folder / "global_cmvn.stats")
    tool("apply-cmvn-online", stats, "ark:raw.ark", "ark:online.ark")
    np.testing.assert_array_equal(network_input(folder)[0], only_matrix("ark:online.ark"))
    toy.write_text(folder / "conf/cmvn.conf", "--norm-vars=true\n--norm-means=false\n")
    (folder / "cmvn_opts").write_text("--norm-means=true --config=conf/cmvn.conf\n")
    np.testing.assert_allclose(
        network_input(folder)[0], (raw - raw.mean(0)) / raw.std(0), atol=1e-4
    )
    (folder / "online_cmvn").touch()
    tool("apply-cmvn-online", "--norm-vars", stats, "ark:raw.ark", "ark:online.ark")
    np.testing.assert_array_equal(network_input(folder)[0], only_matrix("ark:online.ark"))


def test_settings_come_from_flags_then_the_folder(folder):
    def settings(**given):
        options = load_speech_model(folder, **given).options
        return options.frame_subsampling_factor, options.search.acoustic_scale, options.search.beam

    assert settings() == (1, 0.1, 15)
    toy.write_text(folder / "init/info.txt", "num_leaves 3\nframe_subsampling_factor 2\n")
    assert settings() == (2, 1, 15)
    (folder / "frame_subsampling_factor").write_text("3\n")
    assert settings() == (3, 1, 15)
    toy.write_text(folder / "conf/model.conf", "--beam=11\n--prune-interval=4\n")
    assert settings() == settings(beam=-1) == (3, 1, 11)
    assert settings(beam=15, acoustic_scale=0.1, frame_subsampling_factor=1) == (1, 0.1, 15)


def test_vosk_reads_none_of_kaldis_leftovers(tmp_path, raw):
    root = vosk_layout(tmp_path / "v")
    for name, text in {
        "conf/online.conf": "--beam=5\n--add-pitch=true\n",
        "conf/fbank_hires.conf": toy.FBANK_CONF + "--low-freq=500\n",
        "conf/ivector_extractor.conf": "--lda-matrix=gone\n",
        "am/cmvn_opts": "--norm-means=true\n",
        "graph/words.txt": "<eps> 0\nwrong 1\nwords 2\n",
    }.items():
        toy.write_text(root / name, text)
    np.testing.assert_array_equal(network_input(root)[0], raw)
    assert load_speech_model(root).options.search.beam == 11
    assert nnetkit.transcribe(root, "a.wav").text == "low high"


def test_a_flat_vosk_folder_has_vosks_settings(folder):
    toy.write_text(folder / "mfcc.conf", MFCC_CONF)
    options = load_speech_model(folder).options
    assert (options.search.beam, options.lattice_beam, options.do_endpointing) == (13, 6, True)


def test_the_features_of_a_recipe_are_those_that_fit_the_network(tmp_path, raw):
    root = recipe_root_layout(tmp_path / "s5")
    toy.write_text(root / "conf/mfcc.conf", "--sample-frequency=8000\n")
    toy.write_text(root / "conf/pitch.conf", "--sample-frequency=8000\n")
    np.testing.assert_array_equal(network_input(root)[0], raw)


def test_a_model_one_level_down_is_used_and_several_are_named(folder, tool, error_of, raw):
    shutil.copytree(folder, "unpacked/model-0.1")
    assert tool("nnet-transcribe", "unpacked", "a.wav").stdout == "a low high \n"
    shutil.copytree(folder, "unpacked/model-0.2")
    assert "model-0.1, unpacked/model-0.2" in error_of("nnet-transcribe", "unpacked", "a.wav")


def test_the_graph_must_have_the_models_phones(tmp_path):
    model = recipe_layout(tmp_path)
    toy.write_text(model / "phones.txt", toy.PHONES + "#0 4\n")
    graph = tmp_path / "exp/chain/tree_sp/graph"
    toy.write_text(graph / "phones.txt", toy.PHONES.replace("\n", "\r\n") + "#0 4\n#1 5\n")
    load_speech_model(model)
    toy.write_text(graph / "num_pdfs", "4\n")
    with pytest.raises(NnetkitError, match="num_pdfs says 4"):
        load_speech_model(model)
    toy.write_text(graph / "phones.txt", toy.PHONES.replace("L_S", "M_S"))
    with pytest.raises(NnetkitError, match=r"other phones.*'L_S 2'"):
        load_speech_model(model)


def test_the_extractor_must_be_the_one_that_the_model_learned_from(tmp_path):
    model = recipe_layout(tmp_path)
    (model / "final.ie.id").write_text(
        hashlib.md5((EXTRACTOR / "final.ie").read_bytes()).hexdigest()
    )
    load_speech_model(model)
    (model / "final.ie.id").write_text("abc\n")
    with pytest.raises(NnetkitError, match="another i-vector extractor"):
        load_speech_model(model)
    copy_extractor(other := tmp_path / "exp/nnet3_b/extractor")
    (other / "final.ie.id").write_text("abc\n")
    assert "nnet3_b" in load_speech_model(model).pipeline.extractor.options.ivector_extractor


def test_priors_are_divided_out(folder, tool):
    write_wav("a.wav", tones(""), 8000)
    assert tool("nnet-transcribe", "m", "a.wav").stdout == "a \n"
    toy.write_model(folder / "final.mdl", priors=[0.5, 0.5, 1e-15])
    assert tool("nnet-transcribe", "m", "a.wav").stdout == "a high \n"


def test_everything_missing_is_named(folder, error_of):
    assert "nowhere does not exist" in error_of("nnet-transcribe", "nowhere", "a.wav")
    Path("empty/bare").mkdir(parents=True)
    line = error_of("nnet-transcribe", "empty", "a.wav")
    assert all(name in line for name in ("final.mdl", "HCLG.fst", "mfcc.conf", "words.txt"))
    toy.write_model(folder / "final.mdl", 3)
    assert "final.ie" in error_of("nnet-transcribe", "m", "a.wav")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("fbank.conf", "--sample-frequency=8000", "dimension 3, but m/fbank.conf gives 23"),
        ("conf/online.conf", "--feature-type=plp", "'plp' features"),
        ("conf/online.conf", "--mfcc-config=touch ran |", "lacks touch ran |"),
        ("conf/model.conf", "\n--baem=3", "model.conf, line 2: unknown option '--baem=3'"),
        ("frame_subsampling_factor", "three", "expected a positive integer"),
        ("rescore/G.carpa", "", "lacks rescore/G.fst"),
    ],
)
def test_folder_that_cannot_be_used(folder, error_of, name, text, message):
    toy.write_text(folder / name, text)
    assert message in error_of("nnet-transcribe", "m", "a.wav")
    assert not Path("ran").exists()


def test_a_lookahead_graph_needs_its_three_files(folder, tool, error_of, raw):
    (folder / "HCLG.fst").unlink()
    data = Path(__file__).parents[1] / "fst/data"
    shutil.copy(data / "HCLr.fst", folder)
    assert "lacks m/Gr.fst; m/disambig_tid.int" in error_of("nnet-transcribe", "m", "a.wav")
    for name in ("Gr.fst", "disambig_tid.int"):
        shutil.copy(data / name, folder)
    assert tool("nnet-transcribe", "m", "a.wav").stdout == "a low high \n"


def test_several_graphs_are_named(folder, error_of):
    (folder / "HCLG.fst").unlink()
    for name in ("graph_a", "graph_b"):
        toy.write_graph(folder / name / "HCLG.fst")
    assert "--graph must choose among" in error_of("nnet-transcribe", "m", "a.wav")


def test_an_rnnlm_is_said_to_be_left_out(folder, tool, raw):
    toy.write_text(folder / "rnnlm/final.raw", "")
    assert tool("nnet-transcribe", "m", "a.wav", "a.wav").stderr.count("rnnlm is not applied") == 1


def test_export_takes_a_folder_with_its_subsampling_factor(tmp_path, tool):
    pytest.importorskip("onnx", reason="needs the export extra")
    root = vosk_layout(tmp_path / "v")
    toy.write_text(root / "conf/model.conf", "--frame-subsampling-factor=3\n")

    def exported(*words):
        tool("nnet-export", "--check=false", *words, "out.onnx")
        return Path("out.onnx").read_bytes()

    plain = exported("v/am/final.mdl")
    assert exported("v") == exported("--frame-subsampling-factor=3", "v/am/final.mdl") != plain
    assert exported("--frame-subsampling-factor=1", "v") == plain
