"""The run.sh recipes, from outside the checkout."""

import re
import tarfile
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest

from tests.support.processes import ROOT
from tests.support.tones import CHAIN_NETWORK, LEXICON, PITCHES, tone, write_task, write_wav

DIGITS = f"no_proxy=127.0.0.1 '{ROOT}/recipes/digits/run.sh'"


def error_rate(text):
    return float(re.findall(r"%WER (\S+)", text)[-1])


@pytest.fixture
def corpus(tmp_path):
    """Named like the spoken digits, but tones."""
    rng = np.random.default_rng(0)
    for digit, speaker, take in np.ndindex(3, 2, 20):
        name = f"{digit}_{('ann', 'bob')[speaker]}_{take}.wav"
        write_wav(tmp_path / "fsdd/recordings" / name, tone(400 + 1000 * digit, rng))
    write_task(tmp_path / "tiny", count=1)
    return tmp_path / "fsdd"


@pytest.fixture
def server(corpus, tmp_path):
    with tarfile.open(tmp_path / "fsdd.tar.gz", "w:gz") as archive:
        archive.add(corpus, "dataset-0123")
    whole = (tmp_path / "fsdd.tar.gz").read_bytes()
    (tmp_path / "cut.tar.gz").write_bytes(whole[: len(whole) // 2])
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with HTTPServer(("127.0.0.1", 0), handler) as http:
        threading.Thread(target=http.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{http.server_port}"
        http.shutdown()


def test_the_quickstart_learns_morse_and_saves_memory(shell):
    said = shell(f"'{ROOT}/recipes/quickstart/run.sh' --dir 'my run'").stdout
    assert "Heard: hello world" in said and error_rate(said) < 10
    without, extended = re.search(r"MatrixExtender: .*peak bytes (\d+) -> (\d+)", said).groups()
    plain, optimized = re.search(r"In all: .*arena bytes (\d+) -> (\d+)", said).groups()
    assert int(extended) < 0.9 * int(without) and int(optimized) < int(plain)


def test_digits_downloads_and_makes_its_own_strings(shell, server, tmp_path):
    options = "--dir out --nj=1 --config tiny/task.yaml --train-options --train.epochs=20"
    said = shell(f"{DIGITS} --url {server}/fsdd.tar.gz {options}").stdout
    assert " / 150," in said and error_rate(said) < 10
    assert len((tmp_path / "out/hyp-strings.txt").read_text().split()) > 150
    takes = re.findall(r"_(\d+)\.wav", (tmp_path / "out/data/train/wav.scp").read_text())
    assert set(map(int, takes)) == set(range(5, 20))
    shell(f"{DIGITS} --url {server}/gone.tar.gz --dir out --stop-stage 0")  # it has its copy


@pytest.mark.parametrize("name", ["gone.tar.gz", "cut.tar.gz", "tiny/task.yaml"])
def test_a_bad_download_leaves_no_corpus(shell, server, tmp_path, name):
    said = shell(f"{DIGITS} --url {server}/{name} --dir out", 1).stderr
    assert f"cannot download {server}/{name}" in said and "Traceback" not in said
    assert not (tmp_path / "out/download/recordings").exists()


def test_digits_joins_the_listed_strings(shell, corpus, tmp_path):
    (corpus / "strings-test.txt").write_text("ann-1 2_ann_0 0_ann_4\r\n\r\n")
    shell(f"{DIGITS} --corpus fsdd --dir out --stop-stage 0")
    assert (tmp_path / "out/data/strings/text").read_text() == "ann-1 two zero\n"
    parts = [(corpus / f"recordings/{n}.wav").read_bytes()[44:] for n in ("2_ann_0", "0_ann_4")]
    assert (tmp_path / "out/data/strings/audio/ann-1.wav").read_bytes()[44:] == b"".join(parts)
    (corpus / "strings-test.txt").write_text("ann-1 2_ann_5\n")
    assert "line 1: '2_ann_5' is no" in shell(f"{DIGITS} --corpus fsdd --dir out", 1).stderr


def test_settings_are_chosen_without_the_test_takes(shell, corpus, tmp_path):
    shell(f"{DIGITS} --corpus fsdd --dir out --stop-stage 0 --score-on dev")
    for name, expected in (("train", range(15, 20)), ("isolated", range(5, 15))):
        takes = re.findall(r"_(\d+)\.wav", (tmp_path / f"out/data/{name}/wav.scp").read_text())
        assert set(map(int, takes)) == set(expected)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--here x", "unknown option '--here'"),
        ("--stage one", "bad value 'one' for --stage"),
        ("--stage", "needs a value"),
        ("stray", "unexpected argument 'stray'"),
    ],
)
def test_bad_options(shell, words, message):
    assert message in shell(f"{DIGITS} --corpus nowhere {words}", 1).stderr


def test_help_lists_the_options(shell):
    assert re.search(r"--stop-stage 2 +# the last stage", shell(f"{DIGITS} --help").stdout)


def test_fine_tuning_helps_a_speaker_who_was_held_out(shell, corpus, tmp_path):
    rng = np.random.default_rng(1)
    for digit, take in np.ndindex(3, 20):  # he says each digit at the pitch of the next
        write_wav(corpus / f"recordings/{digit}_bob_{take}.wav", tone(1400 + 1000 * digit, rng))
    settings = (tmp_path / "tiny/task.yaml").read_text().replace("epochs: 3", "epochs: 20")
    (tmp_path / "tiny/tune.yaml").write_text(settings.replace("network: net.xconfig", ""))
    shell(f"{DIGITS} --corpus fsdd --dir out --stop-stage 0")
    options = "--speaker bob --takes 3 --config tiny/task.yaml --finetune-config tiny/tune.yaml"
    said = shell(f"'{ROOT}/recipes/digits/finetune.sh' --dir out {options}").stdout
    before, after = map(float, re.findall(r"%WER (\S+)", said))
    assert before > 40 and after < 15
    assert "bob" not in (tmp_path / "out/finetune-bob/others/utt2spk").read_text()


@pytest.fixture
def chain_options(tmp_path):
    pytest.importorskip("kaldifst")
    write_task(tmp_path / "tiny", count=1)
    (tmp_path / "tiny/net.xconfig").write_text(CHAIN_NETWORK)
    return "--dir out --nj=1 --config tiny/task.yaml"


def test_digits_can_train_a_chain_model(shell, corpus, chain_options):
    more = "--model chain --train-options --train.epochs=10"
    said = shell(f"{DIGITS} --corpus fsdd {chain_options} {more}").stdout
    assert " / 150," in said and error_rate(said) < 10


def test_an4_chooses_settings_on_speakers_of_the_training_set(shell, chain_options, tmp_path):
    rng, etc, lines = np.random.default_rng(0), tmp_path / "an4/etc", []
    for speaker, number in np.ndindex(5, 12):
        name, word = f"an{number}-s{speaker}-b", list(PITCHES)[number % 3]
        write_wav(tmp_path / f"an4/wav/an4_clstk/s{speaker}/{name}.wav", tone(PITCHES[word], rng))
        lines.append(f"<s> {word.upper()} </s> ({name})\n")
    etc.mkdir()
    (etc / "an4_train.transcription").write_text("".join(lines))
    (etc / "an4.dic").write_text(LEXICON.upper() + "LO(2)   L OW\n")
    (etc / "an4.lm").write_text("LOW\nMID\nHIGH\n")
    an4 = f"'{ROOT}/recipes/an4/run.sh' --corpus an4 {chain_options}"
    assert "an4_test.transcription is missing" in shell(an4, 1).stderr
    said = shell(f"{an4} --score-on dev --train-options --train.epochs=10").stdout
    assert " / 12," in said and error_rate(said) < 10
    assert (tmp_path / "out/data/lexicon.txt").read_text() == LEXICON.upper() + "LO L OW-LO\n"
    assert "s0" not in (tmp_path / "out/data/train/utt2spk").read_text()


def test_digits_can_train_the_attention_model(shell, corpus, tmp_path):
    options = "--model attention --train-options --train.epochs=1"
    said = shell(f"{DIGITS} --corpus fsdd --dir out {options}").stdout
    assert " / 150," in said
    keys = [
        [line.split()[0] for line in (tmp_path / "out" / name).read_text().splitlines()]
        for name in ("hyp-strings.txt", "data/strings/text")
    ]
    assert keys[0] == keys[1]
