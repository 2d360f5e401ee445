"""Text gives the same model and the same translations, however it was saved."""

import unicodedata
from pathlib import Path

import pytest

from nnetkit.seq2seq.models.vocabulary import UNKNOWN, Subwords, Words, learn_vocabulary

TINY = "model: {embedding-dim: 4, encoder-units: 2, decoder-units: 4}\ntrain: {epochs: 1}\n"
GERMAN = "fünf hunde\nzwei männer\n한국 말\n"
ENGLISH = "five dogs\ntwo men\ncafé talk\n"
TRAIN = "nnet-seq-train", "tiny.yaml", "de", "en"


def decomposed(text):
    return unicodedata.normalize("NFD", text)


def write_corpus(german, english):
    for name, text in {"tiny.yaml": TINY, "de": german, "en": english}.items():
        Path(name).write_bytes(text.encode())


@pytest.mark.parametrize(
    ("german", "english"),
    [
        (GERMAN.replace("zwei ", "zwei\r"), ENGLISH.replace("café ", "café\r")),
        (decomposed(GERMAN), decomposed(ENGLISH)),
        (GERMAN + "\n \n", ENGLISH),
        (GERMAN + "\n", ENGLISH.replace("\n", "\r\n") + "\r\n\r\n"),
    ],
    ids=["stray CR", "decomposed", "blank source lines", "blank lines on both sides"],
)
def test_untidy_parallel_text_trains_the_same_model(tool, german, english):
    write_corpus(GERMAN, ENGLISH)
    tool(*TRAIN, "clean")
    write_corpus(german, english)
    tool(*TRAIN, "untidy")
    assert Path("untidy/final.model").read_bytes() == Path("clean/final.model").read_bytes()
    assert "finished already" in tool(*TRAIN, "clean").stderr


def test_blank_lines_do_not_hide_a_missing_sentence(tool, error_of):
    write_corpus(GERMAN + "\n\n", ENGLISH + "one more\n")
    assert "de has 3 lines, but en has 4" in error_of(*TRAIN, "exp")


def test_windows_1252_is_refused_in_training_and_translation(tool, error_of):
    write_corpus(GERMAN, ENGLISH)
    tool(*TRAIN, "exp")
    Path("de").write_bytes("hunde\nmänner\nfünf\n".encode("cp1252"))
    for command in ([*TRAIN, "other"], ["nnet-translate", "exp/final.model", "de", "out"]):
        line = error_of(*command)
        assert "de, line 2" in line and "Windows-1252" in line
    assert not Path("out").exists()


@pytest.mark.parametrize("subwords", [0, 60])
@pytest.mark.parametrize("stored_decomposed", [False, True])
def test_both_unicode_forms_get_the_ids_of_the_stored_one(subwords, stored_decomposed):
    if subwords:
        pytest.importorskip("sentencepiece")
    lines = GERMAN.splitlines()
    vocabulary = learn_vocabulary(lines, subwords, 1)
    if stored_decomposed:  # as a model of format version 1 may be
        lines = [decomposed(line) for line in lines]
        vocabulary = Subwords.learn(lines, subwords) if subwords else Words.learn(lines, 1)
    for line in lines:
        ids = vocabulary.look_up(line)
        assert UNKNOWN not in ids
        for form in ("NFC", "NFD"):
            assert vocabulary.encode(unicodedata.normalize(form, line)) == ids


def test_of_two_stored_spellings_the_more_frequent_is_used():
    vocabulary = Words.learn([decomposed("fünf fünf"), "fünf männer"], 1)
    expected = vocabulary.look_up(decomposed("fünf") + " männer")
    assert vocabulary.encode("fünf männer") == expected
    assert vocabulary.encode(decomposed("fünf männer")) == expected


def test_ctc_units_are_composed_and_decomposed_ones_can_be_fine_tuned(task, train):
    text = task / "data/text"
    mixed = text.read_text().replace("high", "höch", 5).replace("high", decomposed("höch"))
    text.write_text(mixed, "utf-8")
    train("exp", "--train.epochs=1")
    units = task / "exp/units.txt"
    assert units.read_text("utf-8") == "<blank> 0\nhöch 1\nlow 2\nmid 3\n"
    units.write_text(decomposed(units.read_text("utf-8")), "utf-8")
    train("tuned", "--train.epochs=1", "--network=", "--init.model=exp/final.raw")
    assert (task / "tuned/units.txt").read_bytes() == units.read_bytes()
