import codecs
import gzip
import math
import re

import numpy as np
import pytest

from nnetkit.base.errors import NnetkitError
from nnetkit.lm import arpa
from tests.support.language_models import arpa_text, random_ngrams

SMALL = """made by some toolkit
\\data\\
ngram 1=4
ngram 2=2

\\1-grams:
-99\t<s>\t-0.25
-0.5\t</s>
-1.5e-1\tsí\t0.125
-inf\tno

\\2-grams:
-0.75\tsí </s>
-.5\t<s> sí

\\end\\
"""


@pytest.fixture
def read(tmp_path):
    def call(data, *arguments, **options):
        (tmp_path / "lm").write_bytes(data.encode() if isinstance(data, str) else data)
        return arpa.read_arpa(str(tmp_path / "lm"), *arguments, **options)

    return call


def listed(model):
    """{n-gram: (log probability, log back-off weight)}, to base 10."""
    ngrams = [()]
    for parent, word in zip(model.parents[1:], model.words[1:].tolist(), strict=True):
        ngrams.append((*ngrams[parent], word))
    assert ngrams == sorted(ngrams, key=lambda ngram: (len(ngram), ngram))
    values = np.stack([model.log_probs, model.log_backoffs], 1).astype(float) / math.log(10)
    return dict(zip(ngrams[1:], map(tuple, values[1:].round(5).tolist()), strict=False))


def test_a_small_model(read):
    model, vocabulary = read(SMALL)
    assert list(vocabulary.items()) == [("<s>", 1), ("</s>", 2), ("sí", 3), ("no", 4)]
    assert model.order_starts == [0, 1, 5, 7]
    assert listed(model) == {
        (1,): (-99, -0.25),
        (2,): (-0.5, 0),
        (3,): (-0.15, 0.125),
        (4,): (-math.inf, 0),
        (1, 3): (-0.5, 0),
        (3, 2): (-0.75, 0),
    }


@pytest.mark.parametrize("order", range(1, 6))
def test_random_models_in_pieces_that_split_lines(tmp_path, monkeypatch, order):
    monkeypatch.setattr(arpa, "_CHUNK_BYTES", 7)
    ngrams = random_ngrams(order, order)
    (tmp_path / "lm").write_text(arpa_text(ngrams))
    assert listed(arpa.read_numbered_arpa(str(tmp_path / "lm"))) == ngrams


UNTIDY = {
    "CRLF": SMALL.replace("\n", " \r\n"),
    "CR": SMALL.replace("\n", "\r"),
    "BOM": codecs.BOM_UTF8 + SMALL.partition("\n")[2].encode(),
    "UTF-16": SMALL.encode("utf-16"),
    "spaces": SMALL.replace("\t", "  ").replace("=", " =   ").replace("\n", "\n\n "),
    "capitals": SMALL.replace("data", "DATA").replace("gram", "GRAM").replace("end", "End"),
    "no last newline": SMALL.rstrip(),
    "text after the end": SMALL + "bye",
    "back-off in the highest order": SMALL.replace("sí </s>", "sí </s> -0.1"),
    "fewer than announced": SMALL.replace("2=2", "2=20"),
    "an empty order": SMALL.replace("2=2", "2=2\nngram 3=0"),
    "gzip": gzip.compress(SMALL.encode(), mtime=0),
    "joined gzip": b"".join(gzip.compress(s.encode(), mtime=0) for s in (SMALL[:50], SMALL[50:])),
}


@pytest.mark.parametrize("name", UNTIDY)
def test_untidy_files_give_the_same_model(read, name):
    (model, vocabulary), (clean, clean_vocabulary) = read(UNTIDY[name]), read(SMALL)
    assert (listed(model), vocabulary) == (listed(clean), clean_vocabulary)


def test_gzip_through_a_pipe(read, tmp_path):
    model, _ = read(UNTIDY["gzip"])
    assert listed(arpa.read_arpa(f"cat {tmp_path}/lm |")[0]) == listed(model)


def test_what_is_left_out_is_named(read, monkeypatch):
    warnings = []
    monkeypatch.setattr(arpa.log, "warn", warnings.append)
    text = SMALL.replace("2=2", "2=5").replace("\n\\end", "-1 maybe no\n-1 no no\n-2 no no\n\\end")
    vocabulary = {"<s>": 7, "</s>": 8, "no": 2, "maybe": 3}
    model, _ = read(text, vocabulary, skip_orphans=True)
    assert listed(model).keys() == {(2,), (7,), (8,), (2, 2)}
    assert listed(model)[2, 2] == (-1, 0)
    assert [re.search(r"(\d+) n-gram.* first (.*)", each).groups() for each in warnings] == [
        ("3", "'sí'"),
        ("1", "'-1 maybe no'"),
        ("1", "'no no'"),
    ]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("", "no ARPA language model"),
        (b"\0B<ConstArpaLm> ", "expected an ARPA language model, but"),
        (SMALL.replace("1=4", "1=3"), "line 10: .* announces only 3 1-grams"),
        (SMALL.replace("1=4", "1=x"), "line 3: expected a count"),
        (SMALL.replace("2=2", "99=2"), "at most 64 words"),
        (SMALL.replace("\\2-", "\\3-"), r"line 12: expected \\2-grams:"),
        (SMALL.replace("-0.75", "-0,75"), "line 13: expected a logarithm .* '-0,75'"),
        (SMALL.replace("-0.75", "nan"), "line 13: expected a logarithm"),
        (SMALL.replace("sí </s>", "sí"), r"line 13: expected .* 2 word\(s\)"),
        (SMALL.replace("sí </s>", "oui </s>"), "line 13: the model lacks the n-gram"),
        (SMALL.replace("\tno", "\tsí"), "two values for the n-gram 'sí'"),
        (SMALL.replace("\tno", "\tsí").encode("latin-1"), "two values for the n-gram 's"),
        (SMALL[:-12], "cut short"),
        (UNTIDY["gzip"][:-3], "gzip file is cut short"),
        (UNTIDY["UTF-16"][:-1], "lm"),
        ("x" * 2_000_000, "over a million characters"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 50 else "",
)
def test_bad_files(read, data, message):
    with pytest.raises(NnetkitError, match=message):
        read(data)


@pytest.mark.parametrize(
    ("word", "message"),
    [("yes", "needs their table"), ("0", "from 1 to"), ("2000000000", "from 1 to")],
)
def test_bad_numbers_of_words(tmp_path, word, message):
    (tmp_path / "lm").write_text(arpa_text({(word,): (-1, 0)}))
    with pytest.raises(NnetkitError, match=message):
        arpa.read_numbered_arpa(str(tmp_path / "lm"))
