from pathlib import Path

import pytest

RECIPE = Path(__file__).parents[2] / "recipes/translate/run.sh"
SMALL = "--model.embedding-dim=16 --model.encoder-units=8 --model.decoder-units=16"


def test_the_recipe_learns_two_sentences(shell, tmp_path):
    pytest.importorskip("sentencepiece")
    pytest.importorskip("sacrebleu")
    texts = {
        "de": "ein hund läuft .\nzwei männer sitzen .\n",
        "en": "a dog runs .\ntwo men sit .\n",
    }
    (tmp_path / "a corpus").mkdir()
    for name in ("train", "val", "test_2016_flickr"):
        for language, text in texts.items():
            (tmp_path / f"a corpus/{name}.lc.norm.tok.{language}").write_text(text, "utf-8")
    options = f"{SMALL} --train.epochs=30 --train.learning-rate=0.05 --train.dropout=0"
    done = shell(f"'{RECIPE}' --corpus 'a corpus' --dir out --train-options '{options}'")
    assert "BLEU on test_2016_flickr: 100.00" in done.stdout
    assert "hund" in (tmp_path / "out/attention.svg").read_text("utf-8")


def test_a_missing_corpus_is_named(shell):
    assert "none/train.lc.norm.tok.de is missing" in shell(f"'{RECIPE}' --corpus none", 1).stderr
