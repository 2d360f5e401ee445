"""The chain task, from tones and a lexicon to a folder that recognizers load."""

import math
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from nnetkit.cli.main import run
from nnetkit.graph.lexicon import phones_in_lexicon
from nnetkit.nnet.loading import load_model
from nnetkit.recipe import driver, records
from nnetkit.recipe.acoustic.corpus import TrainingUtterance
from nnetkit.recipe.acoustic.minibatches import row_frames
from nnetkit.recipe.acoustic.settings import AcousticExperiment
from nnetkit.recipe.tasks.chain.minibatches import StretchedMinibatches
from tests.support.runs import metrics
from tests.support.tones import CHAIN_NETWORK, LEXICON, write_task

pytest.importorskip("kaldifst")


def make_chain(folder):
    (folder / "net.xconfig").write_text(CHAIN_NETWORK)
    (folder / "words.dic").write_text(LEXICON)
    with open(folder / "task.yaml", "a") as settings:
        settings.write("lexicon: words.dic\n")


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A finished run from audio, in `exp` beside its data."""
    folder = tmp_path_factory.mktemp("chain")
    write_task(folder)
    make_chain(folder)
    paths = [str(folder / name) for name in ("task.yaml", "data", "exp")]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(driver, "draw_curves", lambda runs, path: None)
        assert run("nnet-train-recipe", ["--nj=1", "--train.epochs=10", *paths]) == 0
    return folder


@pytest.fixture
def chain(task, train):
    make_chain(task)
    return train


def lines(text):
    return sorted(line.split() for line in text.splitlines())


def result(exp):
    return Path(exp, "final.mdl").read_bytes(), metrics(Path(exp))


def test_the_folder_transcribes_and_aligns(trained, tool):
    assert metrics(trained / "exp")[-1]["valid_wer"] == 0
    heard = tool("nnet-transcribe", trained / "exp", f"scp:{trained}/data/wav.scp")
    assert "as a Vosk folder" in heard.stderr
    assert lines(heard.stdout) == lines((trained / "data/text").read_text())
    tool("nnet-align", trained / "exp", trained / "data", "words.ctm")
    assert len(lines(Path("words.ctm").read_text())) == len(heard.stdout.split()) - 60


def test_words_are_added_to_the_folder_and_none_is_lost(trained, tool, error_of):
    shutil.copytree(trained / "exp", "exp")
    Path("first").write_text("lowhigh L OW HH AY\n")
    Path("second").write_text("lie L AY\n")
    tool("nnet-make-graph", "--extra-lexicon=first", "--add-share=1e-6", "exp", "exp/graph")
    assert "lowhigh" in Path("exp/graph/words.txt").read_text().split()
    heard = tool("nnet-transcribe", "exp", f"scp:{trained}/data/wav.scp").stdout
    assert lines(heard) == lines((trained / "data/text").read_text())
    said = error_of("nnet-make-graph", "--extra-lexicon=second", "exp", "exp/graph")
    assert "has 'lowhigh', which the new graph would lose" in said
    assert "graph in exp/graph" in error_of(
        "nnet-make-graph", "--extra-lexicon=first", "exp", "exp"
    )


def test_kaldi_decodes_with_the_folder(trained, kaldi):
    exp = trained / "exp"
    said = kaldi(
        f"compute-fbank-feats --config={exp}/conf/fbank.conf scp:{trained}/data/wav.scp ark:- | "
        f"nnet3-latgen-faster --frame-subsampling-factor=3 --acoustic-scale=1 {exp}/final.mdl "
        f"{exp}/graph/HCLG.fst ark:- ark:/dev/null ark,t:-"
    ).stdout
    words = {number: word for word, number in lines((exp / "graph/words.txt").read_text())}
    heard = [[key, *map(words.get, numbers)] for key, *numbers in lines(said)]
    assert heard == lines((trained / "data/text").read_text())


def test_a_stopped_run_ends_the_same_and_more_epochs_continue_it(chain, monkeypatch):
    chain("whole")
    write, stops = records.write_records, {2, 5}

    def stop_twice(path, written):
        if path.name == "latest.json" and written[0].get("checkpoint") in stops:
            stops.remove(written[0]["checkpoint"])
            raise KeyboardInterrupt
        write(path, written)

    monkeypatch.setattr(records, "write_records", stop_twice)
    chain("broken", code=130)
    chain("broken", code=130)
    assert "resuming" in chain("broken")
    assert result("broken") == result("whole")
    chain("broken", "--train.epochs=4")
    assert Path("broken/final.epoch3.mdl").read_bytes() == result("whole")[0]
    assert Path("broken/am/final.mdl").read_bytes() == result("broken")[0] != result("whole")[0]
    Path("words.dic").write_text(LEXICON + "hum M\n")
    assert "differs in lexicon" in chain("whole", code=1)


def test_parallel_jobs_learn(chain):
    chain("exp", "--train.jobs=2", "--train.epochs=2", "--train.iteration-minibatches=20")
    first, last = metrics(Path("exp"))
    assert last["train_loss"] < first["train_loss"]


def test_a_restart_removes_every_file_of_a_chain_run(trained, train):
    shutil.copytree(trained / "exp", "exp")
    train("exp", "--restart", "--train.epochs=1")
    train("new", "--train.epochs=1")
    files = [
        {path.relative_to(exp) for path in Path(exp).rglob("*") if path.is_file()}
        for exp in ("exp", "new")
    ]
    assert files[0] == files[1]


@pytest.mark.parametrize(
    ("name", "text", "option", "message"),
    [
        ("words.dic", "low L\nmid M\n", "--seed=0", "words.dic lacks 'high'"),
        ("words.dic", LEXICON + "hum\n", "--seed=0", "words.dic, line 4, word 'hum'"),
        ("lm.txt", "low\nhum\n", "--lm=lm.txt", "lacks 'hum' (line 2)"),
        ("lm.txt", "hum\n", "--task=ctc", "only for the task chain"),
        ("net.xconfig", CHAIN_NETWORK[:-11] + "3\n", "--seed=0", "'output-xent' has 3"),
    ],
)
def test_validating_names_the_mistake(chain, name, text, option, message):
    Path(name).write_text(text)
    assert message in chain("exp", "--validate-only", option, code=1)
    assert not Path("exp").exists()


def test_a_word_without_a_pronunciation_is_the_lexicons_unknown_word(chain):
    Path("words.dic").write_text("LOW L\nMID M\n<UNK> SPN\n")
    said = chain("exp", "--validate-only", "--chain.phone-lm-text=word-loop")
    assert "lacks 'high'; training takes <UNK>" in said and "ready for training" in said


def test_phones_are_found_in_an_untidy_lexicon(tmp_path):
    text = "\ufeff;;; a note\r\n<s> X\r\na(2)\t0.5 EY # or so\r\n\r\nb 1 B 2\r\n"
    (tmp_path / "lexicon").write_text(text, "utf-8")
    assert phones_in_lexicon(str(tmp_path / "lexicon")) == ["2", "B", "EY"]


def test_a_lexicon_may_have_the_marks_of_positions(tmp_path):
    (tmp_path / "lexicon").write_text("a 1.0 EY_S\nbad B_B AE_I D_E\ntone a_B n\n")
    assert phones_in_lexicon(str(tmp_path / "lexicon")) == ["AE", "B", "D", "EY", "a_B", "n"]


def test_phones_that_no_transcript_has_are_named(chain):
    Path("words.dic").write_text(LEXICON + "<unk> SPN\n!SIL SIL\nlull l M\n")
    said = chain("exp", "--validate-only")
    assert "no transcript has 1 of the phones" in said and "learn them: l (in lull)" in said


def test_a_stock_experiment_fine_tunes_with_the_models_network_and_features(trained, tool):
    model = trained / "exp/final.mdl"
    options = [f"--init.model={model}", "--nj=1", "--train.epochs=1"]
    tool("nnet-train-recipe", *options, "chain", trained / "data", "tuned")
    for name in ("tree", "conf/fbank.conf"):
        assert Path("tuned", name).read_bytes() == (trained / "exp" / name).read_bytes()
    start, old = (load_model(str(path)).nnet for path in ("tuned/0.raw", model))
    assert start.component_names == old.component_names
    assert start.components[1].weights.tobytes() == old.components[1].weights.tobytes()


@pytest.mark.parametrize("name", ["first", "another"])
def test_a_network_that_replaces_the_whole_model_is_refused(trained, chain, name):
    Path("net.xconfig").write_text(CHAIN_NETWORK.replace("first", name))
    said = chain("exp", f"--init.model={trained}/exp/final.mdl", "--validate-only", code=1)
    assert "net.xconfig: it keeps no layer of" in said


def test_fine_tuning_keeps_a_chain_model_with_its_tree_and_graph(trained, tool):
    Path("tune.yaml").write_text("train: {epochs: 1, minibatch-frames: 320}\n")
    words = [f"--init.model={trained}/exp/am/final.mdl", "--nj=1", "tune.yaml", trained / "data"]
    tool("nnet-train-recipe", *words, "tuned")
    for name in ("tree", "G.fst", "graph/HCLG.fst", "conf/fbank.conf"):
        assert Path("tuned", name).read_bytes() == (trained / "exp" / name).read_bytes()
    assert load_model("tuned/final.mdl").nnet.find_node("output-xent") is not None
    heard = tool("nnet-transcribe", "tuned", f"scp:{trained}/data/wav.scp").stdout
    assert lines(heard) == lines((trained / "data/text").read_text())


def test_a_chain_model_becomes_a_ctc_one_only_on_request(trained, task, train):
    shutil.copy(trained / "exp/final.mdl", "other.mdl")
    options = ["--init.model=other.mdl", "--network=", "--validate-only"]
    assert "other.mdl is a chain model; to keep it one" in train("exp", *options, code=1)
    assert "becomes a CTC model" in train("exp", *options, "--init.replace-output")
    said = train("exp", *options, f"--lexicon={trained}/words.dic", code=1)
    assert "needs tree and phones.txt" in said


@pytest.mark.parametrize("join", [0, 200])
def test_rows_are_stretched_a_little_to_fill_their_minibatch(join):
    sizes = [1, *range(30, 900, 7)]
    utterances = [TrainingUtterance(str(n), "ann", n, [1] * (n // 30), "", "") for n in sizes]
    experiment = AcousticExperiment()
    experiment.train.join_frames = join
    supervisor = SimpleNamespace(outputs_needed=lambda labels: max(1, len(labels)))
    corpus = SimpleNamespace(train=utterances)
    batches = StretchedMinibatches(corpus, experiment, supervisor, (0, 0)).of_epoch(0)
    assert all(row_frames(row) == batch.frames for batch in batches for row in batch.rows)
    excerpts = [excerpt for batch in batches for row in batch.rows for excerpt in row]
    assert {excerpt.utterance.frames for excerpt in excerpts} == set(sizes)
    for utterance, _, frames in excerpts:
        assert math.isclose(frames, utterance.frames, rel_tol=0.11, abs_tol=6)
