import json
import math

import pytest

from tests.support import toy_recognizer as toy
from tests.support.language_models import arpa_text


def add_rescoring(folder, tool, old_fst):
    toy.write_graph(folder / "rescore/G.fst", text=old_fst)
    unigrams = {(1,): (-1, 0), (2,): (-2, 0), (3,): (-99, 0), (4,): (-0.5, 0)}
    toy.write_text(folder / "big.arpa", arpa_text(unigrams))
    tool(
        "arpa-to-const-arpa", "--bos-symbol=3", "--eos-symbol=4", "m/big.arpa", "m/rescore/G.carpa"
    )


def test_a_folders_big_language_model_replaces_its_small_one(folder, tool, tmp_path):
    toy.write_audio(tmp_path / "a.wav", "low high")

    def best():
        done = tool("nnet-transcribe", "--format=json", "--alternatives=2", "m", "a.wav")
        (segment,) = json.loads(done.stdout)["segments"]
        return segment["alternatives"][0]

    before = best()
    add_rescoring(folder, tool, "0 0 1 1 3\n0 0 2 2 3\n0\n")
    after = best()
    assert before["text"] == after["text"] == "low high"
    change = after["log_likelihood"] - before["log_likelihood"]
    assert change == pytest.approx(6 - 3.5 * math.log(10), abs=0.02)


def test_a_small_language_model_of_other_words_is_refused(folder, tool, error_of, tmp_path):
    toy.write_audio(tmp_path / "a.wav", "low")
    add_rescoring(folder, tool, "0 0 9 9 3\n0\n")
    line = error_of("nnet-transcribe", "m", "a.wav")
    assert "rescore/G.fst has the word 9, which m/words.txt lacks" in line
