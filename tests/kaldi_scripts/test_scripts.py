"""Kaldi's scripts run unchanged through the launchers, on tones that a network learns at once."""

import gzip
import re

import numpy as np
import pytest

from nnetkit.base import indexes as ix
from nnetkit.cli.main import run
from nnetkit.fst.acceptor import Acceptor
from nnetkit.io import holders
from nnetkit.io.tables import TableReader, TableWriter
from nnetkit.nnet.loading import load_model
from nnetkit.train.egs.example import Example, Supervision, timed_io
from nnetkit.train.egs.formats import CHAIN_EXAMPLE
from tests.support import toy_recognizer as toy
from tests.tool_files.old_recipes import TREE

FRAMES = 148  # of each utterance: silence, a word, silence, a word and silence
NETWORK = """input name=input dim=6
fixed-affine-layer name=lda input=Append(-1,0,1) affine-transform-file={dir}/configs/lda.mat
relu-batchnorm-layer name=tdnn dim=16
"""
SCHEDULE = (
    "--cmd=run.pl --use-gpu=no --feat-dir=data/train --cleanup.remove-egs=false "
    "--trainer.optimization.num-jobs-initial=1 --trainer.optimization.num-jobs-final=1 "
    "--trainer.optimization.initial-effective-lrate=0.005 "
    "--trainer.optimization.final-effective-lrate=0.002"
)
FEW_EXAMPLES = (
    "--egs.opts='--nj 1 --num-utts-subset 2' --trainer.num-epochs=1 --egs.frames-per-eg=3 "
    "--trainer.optimization.minibatch-size=16 --trainer.num-jobs-compute-prior=1"
)


def table(recipe, name, holder):
    with (
        TableReader(f"scp:{recipe / name}", holder) as reader,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.chdir(recipe.folder)
        return dict(reader)


def frame_pdfs(recipe):
    """Silence is pdf 0, `low` is 1 and `high` is 2."""
    for line in (recipe / "data/train/text").read_text().splitlines():
        key, *words = line.split()
        first, second = (1 + (word == "high") for word in words)
        yield key, np.repeat([0, first, 0, second, 0], 30)[1 : FRAMES + 1]


def write_configs(recipe, folder, outputs, network=NETWORK):
    recipe.write(f"{folder}/configs/network.xconfig", network.format(dir=folder) + outputs)
    recipe.run(
        f"steps/nnet3/xconfig_to_configs.py --xconfig-file {folder}/configs/network.xconfig "
        f"--config-dir {folder}/configs"
    )


def write_alignments(recipe, folder):
    """In the toy recognizer's model, pdf p has the self-loop 2p + 1 and the exit 2p + 2."""
    toy.write_model(recipe / folder / "final.mdl")
    for name, text in (("tree", TREE), ("phones.txt", toy.PHONES), ("num_jobs", "1\n")):
        recipe.write(f"{folder}/{name}", text)
    lines = ""
    for key, pdfs in frame_pdfs(recipe):
        ids = 2 * pdfs + 1 + (np.diff(pdfs, append=-1) != 0)
        lines += f"{key} {' '.join(map(str, ids))}\n"
    (recipe / folder / "ali.1.gz").write_bytes(gzip.compress(lines.encode()))


def reported(recipe, folder):
    """The objectives in the accuracy report: training and validation, a row for each iteration."""
    (report,) = (recipe / folder).glob("accuracy*.report")
    return np.array(re.findall(r"^\d+\t\S+\t(\S+)\t(\S+)\t", report.read_text(), re.M), float)


def frame_accuracy(recipe, outputs):
    found = table(recipe, outputs, holders.MATRIX)
    return np.mean([found[key].argmax(1) == pdfs for key, pdfs in frame_pdfs(recipe)])


def test_features_and_their_statistics(recipe):
    recipe.run("utils/validate_data_dir.sh data/train")
    features = table(recipe, "data/train/feats.scp", holders.MATRIX)
    stats = table(recipe, "data/train/cmvn.scp", holders.MATRIX)
    assert [each.shape for each in features.values()] == [(FRAMES, 6)] * 12
    anns = np.concatenate([each for key, each in features.items() if key.startswith("ann")])
    np.testing.assert_allclose(stats["ann"][0], [*anns.sum(0), len(anns)], 1e-3)


def test_features_with_pitch(recipe):
    recipe.run(
        "utils/copy_data_dir.sh data/train data/pitch; steps/make_mfcc_pitch.sh --nj 1 data/pitch; "
        "steps/compute_cmvn_stats.sh --fake-dims 6:7:8 data/pitch"
    )
    features = table(recipe, "data/pitch/feats.scp", holders.MATRIX)
    assert {each.shape[1] for each in features.values()} == {9} and len(features) == 12
    assert not table(recipe, "data/pitch/cmvn.scp", holders.MATRIX)["bob"][0, 6:9].any()


def test_filterbanks_are_measured_and_pasted(recipe):
    recipe.write("conf/fbank.conf", "--sample-frequency=8000\n--num-mel-bins=10\n")
    recipe.run(
        "utils/copy_data_dir.sh data/train data/fbank; steps/make_fbank.sh --nj 1 data/fbank; "
        "steps/paste_feats.sh --nj 1 data/fbank data/train data/pasted exp/paste exp/paste; "
        "rm -f data/pasted/utt2num_frames; utils/data/get_utt2num_frames.sh --nj 1 data/pasted"
    )
    features = table(recipe, "data/pasted/feats.scp", holders.MATRIX)
    assert {each.shape for each in features.values()} == {(FRAMES, 16)}
    assert f"bob-0 {FRAMES}" in (recipe / "data/pasted/utt2num_frames").read_text()


def test_a_raw_network_is_trained_and_run(recipe):
    write_configs(recipe, "exp/raw", "output-layer name=output dim=3\n")
    variables = (recipe / "exp/raw/configs/vars").read_text()
    assert "model_left_context=1" in variables
    recipe.write("exp/raw/configs/vars", variables + "num_targets=3\n")
    targets = f"ark,scp:{recipe / 'pdfs.ark'},{recipe / 'pdfs.scp'}"
    with TableWriter(targets, holders.INT_VECTOR) as writer:
        for key, pdfs in frame_pdfs(recipe):
            writer.write(key, pdfs.astype(np.int32))
    recipe.run(
        f"steps/nnet3/train_raw_dnn.py {SCHEDULE} {FEW_EXAMPLES} --nj=1 --use-dense-targets=false "
        "--compute-average-posteriors=true --targets-scp=pdfs.scp --dir=exp/raw"
    )
    accuracies = reported(recipe, "exp/raw")
    assert len(accuracies) == 3 and (accuracies[-1] > 0.9).all()
    summary = recipe.run("steps/info/nnet3_dir_info.pl exp/raw")
    assert re.search(r"num-iters=3 .* dim=6->3 combine=\S+ .*loglike:.* accuracy:", summary)
    recipe.run("steps/nnet3/compute_output.sh --nj 2 data/train exp/raw exp/raw/output")
    assert frame_accuracy(recipe, "exp/raw/output/output.scp") > 0.9
    recipe.run(
        "steps/nnet3/make_bottleneck_features.sh --cmd run.pl --nj 1 "
        "tdnn.relu data/train data/bn exp/raw"
    )
    assert table(recipe, "data/bn/feats.scp", holders.MATRIX)["ann-0"].shape == (FRAMES, 16)


def test_an_acoustic_model_is_trained_from_alignments(recipe):
    write_configs(recipe, "exp/tdnn", "output-layer name=output dim=3\n")
    write_alignments(recipe, "exp/ali")
    recipe.write("data/lang/phones.txt", toy.PHONES)
    recipe.run(
        f"steps/nnet3/train_dnn.py {SCHEDULE} {FEW_EXAMPLES} --ali-dir=exp/ali --lang=data/lang "
        "--stage=-10 --dir=exp/tdnn"
    )
    assert (reported(recipe, "exp/tdnn")[-1] > 0.9).all()
    assert load_model(str(recipe / "exp/tdnn/final.mdl")).priors[0] == pytest.approx(0.6, abs=0.05)


def write_chain_examples(recipe, folder):
    """Chunks of 30 frames, whose graphs have one path, and the files that describe them."""
    features, examples = table(recipe, "data/train/feats.scp", holders.MATRIX), {}
    rows, weights = ix.grid(range(0, 30, 3)), np.ones(10, "f4")
    for key, pdfs in frame_pdfs(recipe):
        for first in range(15, 120, 30):
            arcs = np.arange(10), np.arange(1, 11), pdfs[first : first + 30 : 3] + 1, np.zeros(10)
            graph = Acceptor.from_arcs(0, [np.inf] * 10 + [0], *arcs)
            supervision = Supervision("output", rows, 1.0, 1, 10, 3, False, (graph,), weights)
            frames = timed_io("input", -2, features[key][first - 2 : first + 32])
            examples[f"{key}-{first}"] = Example((frames,), (supervision,))
    info = {"feat_dim": 6, "ivector_dim": 0, "left_context": 2, "right_context": 2}
    for name, value in (info | {"frames_per_eg": 30, "num_archives": 1}).items():
        recipe.write(f"{folder}/info/{name}", f"{value}\n")
    recipe.write(f"{folder}/cmvn_opts", "--norm-means=false\n")
    for name in ("cegs.1.ark", "combine.cegs", "train_diagnostic.cegs", "valid_diagnostic.cegs"):
        with TableWriter(f"ark:{recipe / folder / name}", CHAIN_EXAMPLE) as writer:
            for key, example in examples.items():
                writer.write(key, example)


def test_a_chain_model_is_trained_on_examples_that_are_made(recipe):
    pytest.importorskip("kaldifst")
    outputs = (
        "output-layer name=output dim=3 include-log-softmax=false\n"
        "output-layer name=output-xent dim=3 input=tdnn\n"
    )
    write_configs(recipe, "exp/chain", outputs)
    write_alignments(recipe, "exp/tree")
    write_chain_examples(recipe, "exp/egs")
    recipe.run(
        f"steps/nnet3/chain/train.py {SCHEDULE} --egs.dir=exp/egs --egs.chunk-width=30 "
        "--trainer.num-epochs=1 --trainer.num-chunk-per-minibatch=4 --chain.xent-regularize=0.1 "
        "--tree-dir=exp/tree --lat-dir=exp/lats --stage=-10 --dir=exp/chain"
    )
    objectives = reported(recipe, "exp/chain")
    assert len(objectives) == 3 and (objectives[-1] > objectives[0] + 0.5).all()
    summary = recipe.run("steps/info/chain_dir_info.pl exp/chain")
    assert re.search(r"num-iters=3 .* dim=6->3 combine=\S+ .*xent:.* logprob:", summary)
    recipe.run("steps/nnet3/compute_output.sh --nj 1 data/train exp/chain exp/chain/output")
    assert frame_accuracy(recipe, "exp/chain/output/output.scp") > 0.9


def test_a_chain_model_is_trained_from_a_flat_start(recipe):
    pytest.importorskip("kaldifst")
    recipe.write("lexicon.txt", "low L\nhigh H\n<unk> SIL\n")
    recipe.write("data/train/allowed_lengths.txt", "150\n")
    assert run("nnet-prepare-lang", [str(recipe / "lexicon.txt"), str(recipe / "e2e_lang")]) == 0
    recipe.run(
        "steps/nnet3/chain/e2e/prepare_e2e.sh --nj 1 --type biphone data/train e2e_lang "
        "exp/e2e_tree; chain-text-to-phones e2e_lang ark:data/train/text ark:- | "
        "chain-est-phone-lm ark:- exp/e2e_tree/phone_lm.fst"
    )
    outputs = "output-layer name=output dim=24 include-log-softmax=false\n"
    without_lda = "input name=input dim=6\nrelu-batchnorm-layer name=tdnn dim=16\n"
    write_configs(recipe, "exp/e2e", outputs, without_lda)
    recipe.run(
        f"steps/nnet3/chain/e2e/train_e2e.py {SCHEDULE} --egs.opts='--nj 1 --num-utts-subset 2' "
        "--trainer.num-epochs=1 --trainer.num-chunk-per-minibatch=2 --stage=-10 "
        "--tree-dir=exp/e2e_tree --dir=exp/e2e"
    )
    objectives = reported(recipe, "exp/e2e")
    assert len(objectives) == 3 and (objectives[-1] > objectives[0]).all()
    assert (objectives <= 0).all()
    recipe.run(
        "steps/nnet3/align_lats.sh --nj 1 --acoustic-scale 1 data/train e2e_lang exp/e2e exp/paths"
    )
    words = recipe.run("lattice-best-path 'ark:gunzip -c exp/paths/lat.1.gz |' ark,t:-")
    assert [len(line.split()) for line in words.splitlines()] == [3] * 12


def test_xvectors_are_extracted_and_averaged(recipe):
    if not (recipe / "sid").exists():
        pytest.skip("needs egs/sre08/v1/sid under KALDI_ROOT")
    recipe.write(
        "exp/xvector/network.xconfig",
        "input name=input dim=6\nrelu-layer name=tdnn dim=8 input=Append(-1,0,1)\n"
        "stats-layer name=stats config=mean+stddev(0:1:1:10000)\n"
        "relu-layer name=embedding dim=5\noutput-layer name=output dim=2\n",
    )
    recipe.write("exp/xvector/extract.config", "output-node name=output input=embedding.affine\n")
    recipe.write("exp/xvector/min_chunk_size", "25\n")
    recipe.write("exp/xvector/max_chunk_size", "10000\n")
    recipe.run(
        "nnet3-init exp/xvector/network.xconfig exp/xvector/final.raw; "
        "utils/copy_data_dir.sh data/train data/sid; "
        "steps/compute_vad_decision.sh --nj 1 data/sid; "
        "sid/nnet3/xvector/extract_xvectors.sh --nj 2 exp/xvector data/sid exp/xvectors"
    )
    xvectors = table(recipe, "exp/xvectors/xvector.scp", holders.VECTOR)
    means = table(recipe, "exp/xvectors/spk_xvector.scp", holders.VECTOR)
    anns = [each for key, each in xvectors.items() if key.startswith("ann")]
    assert np.shape(anns) == (6, 5)
    np.testing.assert_allclose(means["ann"], np.mean(anns, 0), 1e-5)
