from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from nnetkit.asr.graph_folder import lexicon_tables, write_lines
from nnetkit.base import log
from nnetkit.base.errors import NnetkitError, UsageError
from nnetkit.base.options import option
from nnetkit.cli.tool import tool
from nnetkit.fst.writing import write_vector_fst
from nnetkit.graph.lexicon import Lexicon, read_lexicon
from nnetkit.graph.lexicon_fst import Pause, plain_lexicon_fst
from nnetkit.graph.phones import PhoneSet
from nnetkit.hmm.flat_start import chain_topology
from nnetkit.io.files import open_output
from nnetkit.io.publishing import outputs_withheld
from nnetkit.io.tokens import Writer, write_object
from nnetkit.lm.spellings import UNKNOWN_WORDS
from nnetkit.recipe.tasks.chain.units import new_phones


@dataclass
class Options:
    sil_prob: float = option(0.5, "Probability of a pause after each word and before the first")


@tool(
    usage="<lexicon> <lang-folder>",
    example="nnet-prepare-lang lexicon.txt lang",
    arguments=2,
    options=[Options],
)
def main(arguments: list[str], options: Options) -> None:
    """Make the lang folder of flat-start chain training from a lexicon.

    It numbers the phones and words, and writes L.fst, the chain topology and phones/, as Kaldi's
    prepare_lang.sh and gen_topo.py do.
    """
    lexicon_file, folder = arguments[0], Path(arguments[1])
    if not 0 <= options.sil_prob < 1:
        raise UsageError("--sil-prob must be at least 0 and less than 1")
    if folder.exists() and not folder.is_dir():
        raise NnetkitError(f"expected a folder for the result, but {folder} is a file")
    for other in sorted(folder.glob("*.fst")):
        if other.name != "L.fst":
            raise NnetkitError(f"new numbers would not fit {other}; name another folder")
    phones = new_phones(lexicon_file)
    lexicon, pause = read_lexicon([lexicon_file], phones), Pause(phones.pause(), options.sil_prob)
    (folder / "phones").mkdir(parents=True, exist_ok=True)
    with outputs_withheld():
        for name, lines in (*lexicon_tables(phones, lexicon, pause), *_tables(phones, lexicon)):
            write_lines(folder / name, lines)
        with write_object(str(folder / "topo"), False, allow_commands=False) as writer:
            chain_topology(phones.names).write(writer)
        with open_output(str(folder / "L.fst"), allow_commands=False) as stream:
            write_vector_fst(Writer(stream, True), plain_lexicon_fst(lexicon.pronunciations, pause))
    log.info(f"Wrote {folder}, with {len(lexicon.words)} words and {len(phones.names)} phones")


def _tables(phones: PhoneSet, lexicon: Lexicon) -> Iterator[tuple[str, Iterable[object]]]:
    """What training needs beside the tables of a graph's folder."""
    sets = sorted({tuple(phones.forms_of(phone)) for phone in phones.names})
    yield "phones/sets.int", (" ".join(map(str, forms)) for forms in sets)
    yield "phones/context_indep.csl", [":".join(map(str, phones.forms_of(phones.pause())))]
    yield "phones/disambig.int", []
    entries: list[tuple[str, tuple[int, ...]]] = [("<eps>", (phones.pause(),))]
    entries += [
        (lexicon.words[n], each) for n, ways in lexicon.pronunciations.items() for each in ways
    ]
    lines = (" ".join([word, word, *phones.table.look_up(each)]) for word, each in entries)
    yield "phones/align_lexicon.txt", lines
    if unknown := lexicon.find(UNKNOWN_WORDS[0]):
        yield "oov.txt", [lexicon.words[unknown]]
        yield "oov.int", [unknown]
