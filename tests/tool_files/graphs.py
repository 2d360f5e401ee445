"""A lexicon and language models for the toy recognizer."""

from pathlib import Path

from nnetkit.fst.symbols import Symbols
from nnetkit.graph.lexicon import read_lexicon
from nnetkit.graph.phones import PhoneSet
from tests.robustness.mutations import Sample
from tests.support import toy_recognizer as toy
from tests.support.speech_folders import lookahead_layout

LEXICON = ";;; tones\nlow 1.0 L\nhigh H\nhigh(2)\t0.5 H # the same\n"
ARPA = "\\data\\\nngram 1=4\n\n\\1-grams:\n-99 <s>\n-1 </s>\n-1 low\n-1 high\n\n\\end\\\n"

COMMANDS = """\
nnet-make-graph --lexicon=lexicon.txt --lm=lm.arpa tone-model out/graph
nnet-make-graph --extra-lexicon=new-words.txt --add=phrases.txt lookahead-model out/graph
nnet-pronounce lookahead-model low
nnet-align --lexicon=lexicon.txt tone-model tone-data out
"""
NEEDS = {"nnet-make-graph": ["kaldifst"]}


def _lookahead_model(name):
    toy.write_text(lookahead_layout(Path(name)) / "graph/phones.txt", toy.PHONES.replace("_S", ""))


def fill():
    toy.write_folder(Path("tone-model"))
    Path("lexicon.txt").write_text(LEXICON)
    toy.write_text(Path("tone-data/wav.scp"), "a tone-data/a.wav\n")
    toy.write_text(Path("tone-data/text"), "a low high\n")
    toy.write_audio("tone-data/a.wav", "low high")
    Path("lm.arpa").write_text(ARPA)
    _lookahead_model("lookahead-model")
    Path("new-words.txt").write_text("deep L\n")
    Path("phrases.txt").write_text("Deep high.\nlow deep\n")


def furnish():
    fill()
    Path("MODEL_DIR/lexicon.txt").write_text(LEXICON)
    toy.write_graph(Path("MODEL_DIR/G.fst"), text="0 0 1 1\n0 0 2 2\n0\n")
    _lookahead_model("VOSK_MODEL")
    Path("sentences.txt").write_text("Deep high.\nlow deep\n")


def lexicons():
    phones = PhoneSet(Symbols({1: "SIL", 2: "L_S", 3: "H_S"}, "phones.txt"))
    yield Sample(LEXICON.encode(), lambda path: read_lexicon([path], phones))


FUZZ_KINDS = [lexicons]
