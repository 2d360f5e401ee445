"""The tools on a toy lattice. With Kaldi at hand, each expected output is also checked there."""

import math
import re
import shlex
from pathlib import Path

import pytest

from nnetkit.io.tables import TableReader
from nnetkit.lattice.files import COMPACT_LATTICE
from tests.support import toy_recognizer as toy
from tests.support.lattices import all_paths
from tests.tool_files.lattices import write_files

WORDS = "lattice-best-path ark:- ark,t:-"
ALIGNED = "lattice-align-words word_boundary.int final.mdl ark:1.lats ark:-"
BY_LEXICON = "lattice-align-words-lexicon align_lexicon.int final.mdl ark:1.lats ark:-"
TIMES = "lattice-1best ark:- ark:- | nbest-to-ctm"
COSTS = "nbest-to-linear ark:- '' '' ark:/dev/null ark,t:-"

# A slash stands for a line break.
CASES = {
    "lattice-best-path ark:1.lats ark,t:-": "a 1 2",
    "lattice-best-path --lm-scale=9 --acoustic-scale=.1 ark:1.lats '' ark,t:-": "a 2 1 4 3 6 5 5 2",
    f"lattice-add-penalty --word-ins-penalty=1.5 ark:1.lats ark:- | {WORDS}": "a 2",
    f"lattice-1best --word-ins-penalty=3 --acoustic-scale=0.5 ark:1.lats ark:- | {COSTS}": "a 3",
    "lattice-scale --inv-acoustic-scale=4 --lm2acoustic-scale=2 ark:1.lats ark:- | "
    f"lattice-1best ark:- ark:- | {COSTS}": "a 2.5",
    f"lattice-to-nbest --n=5 --acoustic-scale=2 ark:1.lats ark:- | {COSTS}": "a-1 2/a-2 3/a-3 3.5",
    "lattice-to-nbest ark:1.lats ark,t:-": "a-1/0 1 1 0.5,0.5,2_1_4/1 2 2 0.5,1.5,3_6_5_5_2/2/",
    "lattice-prune --beam=1.5 ark:1.lats ark:- | lattice-depth ark:- ark,t:-": "a 1.875",
    "lattice-depth-per-frame ark:1.lats ark,t:-": "a 2 2 2 3 3 3 3 2",
    "lattice-determinize-pruned --beam=1.5 ark:1.lats ark:- | lattice-to-nbest --n=5 ark:- ark:- | "
    "nbest-to-linear ark:- '' ark,t:-": "a-1 1 2/a-2 2",
    "lattice-determinize-pruned --write-compact=false ark:frames.txt ark,t:-": (
        "a/0 1 2 1 2,1/1 2 4 0 0,5/2/"
    ),
    f"{ALIGNED} | {TIMES} ark:- -": "a 1 0.020 0.020 1/a 1 0.040 0.030 2",
    f"{BY_LEXICON} | {TIMES} --frame-shift=0.03 --print-silence ark:- -": (
        "a 1 0.00 0.06 0/a 1 0.06 0.06 1/a 1 0.12 0.09 2/a 1 0.21 0.03 0"
    ),
    f"{ALIGNED} | lattice-to-ctm-conf --frame-shift=1 ark:- -": (
        "a 1 2.00 1.79 1 0.76/a 1 3.79 3.21 2 0.91"
    ),
    "lattice-to-ctm-conf --decode-mbr=false --frame-shift=1 ark:1.lats ark:text.int -": (
        "a 1 0.00 3.00 1 0.76/a 1 3.00 4.00 1 0.09"
    ),
    "lattice-mbr-decode ark:1.lats ark,t:-": "a 1 2",
    "lattice-mbr-decode --one-best-times ark:best.lats '' '' '' ark,t:-": "a 0 3 ; 3 7",
    "lattice-mbr-decode ark:best.lats '' '' ark,t:-": "a [ 0 1 ] [ 1 1 ] [ 0 1 ] [ 2 1 ] [ 0 1 ]",
    "lattice-oracle ark:1.lats ark:text.int ark,t:-": "a 1 1",
    "lattice-oracle --wildcard-symbols=1 ark:best.lats ark:text.int '' ark,t:-": "a 1",
    "lattice-copy --exclude=text.int --ignore-missing ark:1.lats ark,t:-": "",
    "ali-to-pdf final.mdl ark:1.ali ark,t:-": "a 0 0 1 1 2 2 2 0",
    "ali-to-phones final.mdl ark:1.ali ark,t:-": "a 1 2 3 1",
    "ali-to-phones --per-frame final.mdl ark:1.ali ark,t:-": "a 1 1 2 2 3 3 3 1",
    "ali-to-phones --write-lengths final.mdl ark:1.ali ark,t:-": "a 1 2 ; 2 2 ; 3 3 ; 1 1",
    "ali-to-phones --ctm-output final.mdl ark:1.ali -": (
        "a 1 0.000 0.020 1/a 1 0.020 0.020 2/a 1 0.040 0.030 3/a 1 0.070 0.010 1"
    ),
    "align-text --special-symbol=_ ark:ref ark:hyp ark,t:-": "a x z ; y w ; w w/b _ x/c x _ ; y y",
}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_files(["a"])
    toy.write_model(Path("final.mdl"))
    Path("words.txt").write_text(toy.WORDS)
    Path("text.int").write_text("a 1 1\n")
    Path("frames.txt").write_text("a\n0 1 2 1 1,1\n1 2 4 0 1,5\n1 2 3 0 9,2\n2\n\n")
    Path("ref").write_text("a x y w\nb\nc x y\n")
    Path("hyp").write_text("a z w w\nb x\nc y\n")


def as_case(output):
    return "/".join(" ".join(line.split()) for line in output.splitlines())


@pytest.mark.parametrize("pipeline", CASES)
def test_output(tool, pipeline):
    *before, last = pipeline.split(" | ")
    for number, command in enumerate(before):
        head, _, _ = command.rpartition("ark:-")
        tool(*shlex.split(head.replace("ark:-", f"ark:{number - 1}") + f"ark:{number}"))
    words = shlex.split(last.replace("ark:-", f"ark:{len(before) - 1}"))
    assert as_case(tool(*words).stdout) == CASES[pipeline]


def test_kaldi_gives_the_same(kaldi):
    assert {pipeline: as_case(kaldi(pipeline).stdout) for pipeline in CASES} == CASES


@pytest.mark.parametrize("form", ["ark", "ark,t"])
@pytest.mark.parametrize("compact", ["true", "false"])
def test_kaldi_reads_our_lattices(tool, kaldi, form, compact):
    tool("lattice-copy", f"--write-compact={compact}", "ark:1.lats", f"{form}:ours")
    assert as_case(kaldi("lattice-best-path ark:ours ark,t:-").stdout) == "a 1 2"


def test_the_log_lines_that_scripts_read(tool):
    def fields(*command):
        return next(x for x in tool(*command).stderr.splitlines() if "Overall" in x).split()[2:]

    assert (
        " ".join(fields("lattice-depth", "ark:1.lats")) == "Overall density is 2.5 over 8 frames."
    )
    Path("text.int").write_text("a 1 2 2 1\n")
    assert " ".join(fields("lattice-oracle", "ark:1.lats", "ark:text.int", "")) == (
        "Overall %WER 50 [ 2 / 4, 0 insertions, 2 deletions, 0 substitutions ]"
    )


def test_random_paths_are_paths(tool):
    tool("lattice-to-nbest", "--random", "--n=40", "ark:1.lats", "ark:out")
    drawn = {all_paths(path)[0] for _, path in TableReader("ark:out", COMPACT_LATTICE)}
    assert sorted(drawn) == all_paths(next(TableReader("ark:1.lats", COMPACT_LATTICE))[1])


def test_the_bootstrap_gives_the_binomial_interval(tool):
    for name, wrong in (("ref", 0), ("hyp", 80), ("better", 70)):
        Path(name).write_text("".join(f"u{n} {'y' if n < wrong else 'x'}\n" for n in range(400)))
    lines = tool("compute-wer-bootci", "ark:ref", "ark:hyp", "ark:better").stdout.splitlines()
    fields = lines[0].replace(",", "").split()
    margin = 196 * math.sqrt(0.2 * 0.8 / 400)
    found = [float(fields[at]) for at in (2, 7, 8)]
    assert found == pytest.approx([20, 20 - margin, 20 + margin], abs=0.15)
    assert float(lines[2].split()[-1]) > 99.9


def test_a_lattice_without_a_path_is_named_and_skipped(tool):
    with open("1.lats", "ab") as archive:
        archive.write(b"dead\n0 1 1\n\n")
    aligning = "lattice-align-words word_boundary.int final.mdl ark:more.lats ark:out"
    Path("more.lats").write_bytes(Path("best.lats").read_bytes() + Path("1.lats").read_bytes())
    others = ["best-path", "1best", "to-nbest", "mbr-decode"]
    for command in [aligning, *(f"lattice-{name} ark:1.lats ark:out" for name in others)]:
        assert "skipping 'dead'" in tool(*command.split()).stderr


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (
            "ali-to-pdf final.mdl ark:other.ali ark:out",
            "key 'a': the alignment has transition id 7",
        ),
        ("ali-to-phones words.txt ark:1.ali ark:out", "expected an acoustic model"),
        ("lattice-align-words word_boundary.int final.mdl ark:other.lats ark:out", "this model?"),
        ("lattice-align-words words.txt final.mdl ark:1.lats ark:out", "no phone that begins"),
        ("lattice-align-words-lexicon wrong.int final.mdl ark:1.lats ark:out", "were skipped"),
        ("lattice-best-path ark:cycle.lats ark:out", "key 'a' in cycle.lats, line 4: .* cycle"),
        ("lattice-best-path ark:1.ali ark:out", "expected a lattice"),
        ("lattice-copy ark:graph.ark ark:out", "expected a lattice, found an FST .* 'standard'"),
        ("lattice-prune --acoustic-scale=0 ark:1.lats ark:out", "cannot be undone"),
        ("lattice-prune --beam=-1 ark:1.lats ark:out", "must not be negative"),
        ("lattice-to-ctm-conf ark:1.lats ark:out", "a CTM is a plain file"),
        ("nbest-to-linear ark:1.lats ark:out", "all 1 entries were skipped"),
        ("nnet-show 1.lats", "its first entry is a lattice"),
        ("nnet-show --key=b ark:1.lats", "no entry for 'b'"),
    ],
)
def test_bad_input_is_named(error_of, command, message):
    Path("other.ali").write_text("a 2 7\n")
    Path("other.lats").write_text("a\n0 1 1 0,0,70\n1\n\n")
    Path("cycle.lats").write_text("a\n0 1 1\n1 0 2\n\n")
    Path("wrong.int").write_text("0 0 1\n1 1 3\n2 2 2\n")
    toy.write_graph(Path("graph.fst"))
    Path("graph.ark").write_bytes(b"a " + Path("graph.fst").read_bytes())
    assert re.search(message, error_of(*command.split()))
    assert not Path("out").exists()


def test_a_lattice_is_shown(tool):
    def shown(form):
        words = f"--format={form} --word-symbol-table=words.txt ark:1.lats"
        return tool("nnet-show", *words.split()).stdout

    assert "1\t2\thigh\t3-7\t0.5\t1.5\n" in shown("text")
    assert "depth: 2.50\nbest-path: low high\nbest-cost: 3\n" in shown("stats")
    bold = [line.split('"')[1] for line in shown("dot").splitlines() if "penwidth" in line]
    assert bold == ["low / 1.0", "high / 2.0"]

    pytest.importorskip("pygraphviz")
    Path("words.txt").write_text("<b>& 1\nhigh 2\n")
    for form in ("svg", "html"):
        assert "&lt;b&gt;&amp; / 1.0" in shown(form) and "<b>" not in shown(form)
