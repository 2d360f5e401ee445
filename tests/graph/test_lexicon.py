import math

import pytest

from nnetkit.base.errors import NnetkitError
from nnetkit.fst.symbols import Symbols
from nnetkit.graph.lexicon import read_lexicon
from nnetkit.graph.phones import PhoneSet

NAMES = ["SIL", *(base + end for base in ("SIL", "AH", "N") for end in ("_B", "_E", "_I", "_S"))]


def phone_set(names=NAMES):
    return PhoneSet(Symbols(dict(enumerate(["<eps>", *names, "#0"])), "phones.txt"))


@pytest.fixture
def read(tmp_path):
    def call(text, names=NAMES, encoding="utf-8"):
        (tmp_path / "lexicon").write_bytes(text.encode(encoding))
        phones = phone_set(names)
        lexicon = read_lexicon([str(tmp_path / "lexicon")], phones)
        return {
            (lexicon.words[word], " ".join(map(phones.names.get, each))): round(math.exp(-cost), 6)
            for word, known in lexicon.pronunciations.items()
            for each, cost in known.items()
        }

    return call


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        "nun N AH N\nnun AH\n",
        "nun\tN AH N \r\n\r\n  nun\t1.0\tAH",
        ";;; CMUdict\nnun  N AH1 N\nnun(1)  AH0 # rare\n",
        "# mine\n#by me\n// and you\nnun n ah n\nnun(2) ah\nnun AH\n",
        "<s> SIL\n</s> SIL\nnun N_B AH_I N_E\nnun 1 0.2 1.5 0.9 AH\n",
    ],
)
def test_every_form_gives_the_same_entries(read, text, encoding):
    assert read(text, encoding=encoding) == {("nun", "N_B AH_I N_E"): 1, ("nun", "AH_S"): 1}


def test_probabilities_and_odd_words(read):
    assert read("a 0,25 AH\n#HASH N\n(2) N\n1 1e-1 N\na\xa0b N\n") == {
        ("a", "AH_S"): 0.25,
        ("#HASH", "N_S"): 1,
        ("(2)", "N_S"): 1,
        ("1", "N_S"): 0.1,
        ("a\xa0b", "N_S"): 1,
    }


@pytest.mark.parametrize(
    ("text", "names", "message"),
    [
        ("a AH\n\nb B AH\n", NAMES, "line 3, word 'b': the phone 'B' is not in phones.txt"),
        ("a AH\nb\n", NAMES, "line 2, word 'b': it has no pronunciation"),
        ("b 0.5 # later\n", NAMES, "line 1, word 'b': it has no pronunciation"),
        ("a 2 AH\n", NAMES, "line 1.*expected a probability.*'2'"),
        ("a 0 AH\n", NAMES, "line 1.*expected a probability"),
        (";;; nothing\n", NAMES, "has no words"),
        ("she S i\n", ["sil", "s", "i", "E"], "the phone 'S' is not"),  # case counts here
        ("a AH2\n", ["SIL", "AH", "AH0"], "the phone 'AH2' is not"),  # and stress here
    ],
)
def test_errors_name_the_line(read, text, names, message):
    with pytest.raises(NnetkitError, match=message):
        read(text, names)


def test_silence_is_told_by_its_form_outside_words():
    phones = phone_set()
    assert phones.silences(phones.pause()) == [1, 2, 3, 4, 5]
    assert phone_set(["a", "sil"]).pause() == 2
