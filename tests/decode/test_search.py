import numpy as np
import pytest

from nnetkit.asr.word_times import WordTimer
from nnetkit.base.errors import NnetkitError
from nnetkit.decode.graph import read_graph
from nnetkit.decode.search import BestPath, Decoder, Search, SearchOptions
from nnetkit.fst.symbols import read_symbols
from nnetkit.io.holders import MATRIX
from nnetkit.io.tables import TableWriter
from tests.support import toy_recognizer as toy

PDFS = [0, 0, 1, 1, 1, 0, 2, 2, 0]
ARGUMENTS = ("m/final.mdl", "m/HCLG.fst", "ark:scores.ark", "ark,t:text")


def decoder_of(path):
    return Decoder(read_graph(str(path)), toy.transitions().pdf_of_transition, SearchOptions(1.0))


def write_scores(folder, **matrices):
    with TableWriter(f"ark:{folder.parent}/scores.ark", MATRIX) as writer:
        for key, matrix in matrices.items():
            writer.write(key, matrix)


@pytest.mark.parametrize("kind", ["vector", "const"])
def test_best_path(folder, kind):
    toy.write_graph(folder / "g.fst", kind, with_words=True)
    decoder = decoder_of(folder / "g.fst")
    path = decoder.decode(toy.scores(PDFS))
    assert decoder.graph.words.look_up(path.words) == ["low", "high"]
    assert path.alignment.tolist() == [2, 1, 4, 3, 3, 2, 6, 5, 2]
    assert (path.word_frames, path.cost, path.is_complete) == ([2, 6], 5 * 3 - 900, True)


def test_frames_may_arrive_in_pieces(folder):
    decoder = decoder_of(folder / "HCLG.fst")
    scores = np.random.default_rng(0).normal(0, 4, (200, 3)).astype(np.float32)
    search = Search(decoder)
    assert search.best_path(at_end=False).words == []
    for piece in np.split(scores, [1, 1, 8, 150]):
        search.accept(piece)
        assert len(search.best_path(at_end=False).alignment) == search.frames
    whole = decoder.decode(scores)
    assert search.best_path().words == whole.words and len(whole.words) > 10
    assert search.best_path().alignment.tolist() == whole.alignment.tolist()


@pytest.mark.parametrize("alignment", [[2, 1, 4, 3, 3, 4, 3, 2], [1, 2, 3, 3, 4, 3, 4, 2]])
def test_repeated_word_is_timed_whether_or_not_the_graph_is_reordered(alignment):
    timer = WordTimer(toy.transitions(), {1: "nonword", 2: "singleton"})
    path = BestPath([1, 1], [0, 0], np.array(alignment), 0.0, True)
    assert [(word.start, word.end) for word in timer.of_path(path)] == [(2, 5), (5, 7)]


def test_tool_writes_ids_words_and_times(folder, tool):
    write_scores(folder, a=toy.scores(PDFS), empty=np.zeros((0, 0), np.float32))
    text, words = folder.parent / "text", "--word-symbol-table=m/words.txt"
    assert "'empty' is skipped: it has no frames" in tool("nnet-decode", *ARGUMENTS).stderr
    assert text.read_text() == "a 1 2 \n"
    tool("nnet-decode", words, ARGUMENTS[0], "cat m/HCLG.fst |", *ARGUMENTS[2:])
    assert text.read_text() == "a low high \n"
    (folder / "frame_subsampling_factor").write_text("3\n")
    tool("nnet-decode", words, "--ctm", *ARGUMENTS)
    assert text.read_text() == "a 1 0.06 0.09 low \na 1 0.18 0.06 high \n"
    (folder / "phones.txt").unlink()
    assert "rough" in tool("nnet-decode", "--ctm", "--frame-shift=0.1", *ARGUMENTS).stderr
    assert text.read_text() == "a 1 0.20 0.40 1 \na 1 0.60 0.30 2 \n"


def test_partial_and_dead_paths(folder, tool, error_of):
    toy.write_graph(folder / "HCLG.fst", text="0 1 4 1\n1 2 6 2\n2\n")
    write_scores(folder, short=toy.scores([1]), long=toy.scores([1, 2, 2]))
    stderr = tool("nnet-decode", *ARGUMENTS).stderr
    assert "'short' reached no final state" in stderr and "'long' is skipped" in stderr
    assert (folder.parent / "text").read_text() == "short 1 \n"
    assert "2 skipped" in error_of("nnet-decode", "--allow-partial=false", *ARGUMENTS)


def test_inputs_that_do_not_fit(folder, error_of):
    write_scores(folder, a=np.zeros((2, 4), np.float32))
    assert "'a': the scores have 4 columns, but the model has 3" in error_of(
        "nnet-decode", *ARGUMENTS
    )
    write_scores(folder, a=np.float32([[0, 0, 0], [0, np.nan, 0]]))
    assert "nan at row 1, column 1" in error_of("nnet-decode", *ARGUMENTS)
    write_scores(folder, a=toy.scores(PDFS))
    (folder / "few.txt").write_text("low 1\n")
    assert "no word 2" in error_of("nnet-decode", "--word-symbol-table=m/few.txt", *ARGUMENTS)
    assert "an acoustic model" in error_of("nnet-decode", ARGUMENTS[0], *ARGUMENTS[::2], "ark:-")
    toy.write_graph(folder / "HCLG.fst", text="0 0 7 0\n0\n")
    assert "input label 7, but the model has 6" in error_of("nnet-decode", *ARGUMENTS)


def test_symbols_from_windows(tmp_path):
    (tmp_path / "w").write_bytes("\ufeffa\t1 \r\n\r\nb\xa0c 2".encode())
    assert read_symbols(str(tmp_path / "w")).names == {1: "a", 2: "b\xa0c"}


@pytest.mark.parametrize("kind", ["vector", "const"])
def test_damaged_graph_is_refused_or_searched_safely(folder, kind):
    path, rng = folder / "g.fst", np.random.default_rng(1)
    toy.write_graph(path, kind, with_words=True)
    whole = path.read_bytes()
    for size in range(0, len(whole), 7):
        path.write_bytes(whole[:size])
        with pytest.raises(NnetkitError, match=r"g\.fst"):
            read_graph(str(path))
    refused = 0
    for _ in range(500):
        data = bytearray(whole)
        data[rng.integers(len(data))] = rng.choice([0, 1, 127, 255])
        path.write_bytes(data)
        try:
            decoder_of(path).decode(toy.scores(PDFS))
        except NnetkitError:
            refused += 1
    assert 100 < refused < 500
