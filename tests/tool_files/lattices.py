"""Lattices of the toy recognizer, for the tools in cli/lattice and for those that score words."""

import gzip
from contextlib import suppress
from functools import partial
from pathlib import Path

from nnetkit.base.errors import NnetkitError
from nnetkit.io.tables import TableReader
from nnetkit.lattice.determinize import DeterminizeOptions, determinize
from nnetkit.lattice.files import COMPACT_LATTICE, LATTICE
from nnetkit.lattice.mbr import decode_mbr
from nnetkit.lattice.oracle import find_oracle
from nnetkit.lattice.paths import best_paths
from nnetkit.lattice.times import depth_per_frame
from nnetkit.lattice.word_alignment import WordAligner
from nnetkit.lattice.word_files import read_lexicon, read_word_boundaries
from tests.robustness.mutations import Sample
from tests.support import toy_recognizer as toy
from tests.support.lattices import from_text, random_lattice, to_bytes

# `low high` costs 3, `high` 4 and `low low` 5. As usual, the frames lag behind the words.
LATTICE_TEXT = """0 1 1 0.5,0.5,2_1_4
0 2 2 1,3,2_6_5_5_5_5_5
1 2 2 0.5,1.5,3_6_5_5
1 3 1 1,3,3_3_4_3
2 0,0,2
3 0,0,2"""
WORD_FILES = {
    "word_boundary.int": "1 nonword\n2 singleton\n3 singleton\n",
    "align_lexicon.int": "0 0 1\n1 1 2\n2 2 3\n",
}

COMMANDS = """\
ali-to-pdf final.mdl ark:1.ali ark:out
ali-to-phones --write-lengths final.mdl ark:1.ali ark:out
align-text ark:text ark:text ark:out
compute-wer-bootci --replications=10 ark:text ark:text ark:text
lattice-1best ark:1.lats ark:out
lattice-add-penalty --word-ins-penalty=1 ark:1.lats ark:out
lattice-align-words phones.txt final.mdl ark:1.lats ark:out
lattice-align-words-lexicon align_lexicon.int final.mdl ark:1.lats ark:out
lattice-best-path --word-symbol-table=words.txt ark:1.lats ark:out
lattice-copy --include=utt2spk ark:1.lats ark:out
lattice-depth ark:1.lats ark:out
lattice-depth-per-frame ark:1.lats ark:out
lattice-determinize-pruned ark:1.lats ark:out
lattice-mbr-decode ark:1.lats ark:out
lattice-oracle ark:1.lats ark:labels.txt ark:out
lattice-prune --beam=1.5 ark:1.lats ark:out
lattice-scale --acoustic-scale=0.1 ark:1.lats ark:out
lattice-to-ctm-conf ark:1.lats ark:labels.txt out
lattice-to-nbest --n=2 ark:1.lats ark:out
nbest-to-ctm ark:best.lats out
nbest-to-linear ark:best.lats ark:out
"""


def write_files(keys):
    def archive(lattice):
        return b"".join(key.encode() + b" " + to_bytes(lattice, True) for key in keys)

    lattice = from_text(LATTICE_TEXT)
    Path("1.lats").write_bytes(archive(lattice))
    Path("lat.1.gz").write_bytes(gzip.compress(archive(lattice)))
    Path("best.lats").write_bytes(archive(best_paths(lattice, 1)[0]))
    Path("1.ali").write_text("".join(f"{key} 2 1 4 3 6 5 5 2\n" for key in keys), "utf-8")
    for name, text in WORD_FILES.items():
        Path(name).write_text(text)


fill = partial(write_files, ["a1", "é2"])
furnish = partial(write_files, ["a", "b"])


def _use_lattices(aligners, path):
    with TableReader(f"ark:{path}", LATTICE) as table:
        for _, lattice in table:
            to_bytes(lattice, binary=False)
            determinize(lattice, 5, DeterminizeOptions(minimize=True))
            determinize(lattice, 1, DeterminizeOptions(max_states=2))
    with TableReader(f"ark:{path}", COMPACT_LATTICE) as table:
        for _, lattice in table:
            to_bytes(lattice, binary=True)
            best_paths(lattice, 5)
            find_oracle(lattice, [1, 2, 2])
            for aligner in aligners:
                with suppress(NnetkitError):
                    decode_mbr(aligner.align(lattice).lattice).words()
            depth_per_frame(lattice)
            decode_mbr(lattice).slot_times()


def _use_word_file(read, path):
    WordAligner(toy.transitions(), read(path)).align(from_text(LATTICE_TEXT))


def lattices():
    write_files(["a"])
    readers = {"word_boundary.int": read_word_boundaries, "align_lexicon.int": read_lexicon}
    aligners = [WordAligner(toy.transitions(), read(name)) for name, read in readers.items()]
    for name, read in readers.items():
        yield Sample(Path(name).read_bytes(), partial(_use_word_file, read))
    for lattice in (from_text(LATTICE_TEXT), random_lattice(3, frames=3)):
        for binary in (True, False):
            yield Sample(b"a " + to_bytes(lattice, binary), partial(_use_lattices, aligners))


FUZZ_KINDS = [lattices]
