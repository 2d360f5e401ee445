from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from nnetkit.asr.folder import FolderOptions, ModelFolder
from nnetkit.asr.graph_folder import write_graph_folder
from nnetkit.asr.layouts import open_folder
from nnetkit.base import log
from nnetkit.base.errors import NnetkitError, UsageError, quoted
from nnetkit.base.options import option
from nnetkit.cli.graph._inputs import (
    GrammarOptions,
    InputOptions,
    has_lexicon,
    load_inputs,
    lookahead_file,
    own_language_model,
    read_own_language_model,
)
from nnetkit.cli.graph._lookahead import change_lookahead_graph
from nnetkit.cli.tool import tool
from nnetkit.fst.symbols import read_symbols
from nnetkit.graph.hclg import make_hclg
from nnetkit.graph.lexicon import Lexicon, read_lexicon
from nnetkit.lm.grammar import KnownWords, grammar_fst
from nnetkit.lm.mixing import with_addition
from nnetkit.lm.spellings import UNKNOWN_WORDS, UNSPOKEN


@dataclass
class Options(GrammarOptions):
    model: str = option("", "The acoustic model, if it is not the folder's final.mdl")


@tool(
    usage="<model-folder> <graph-folder>",
    example="nnet-make-graph --lexicon=lexicon.txt --lm=lm.arpa MODEL_DIR GRAPH_DIR",
    arguments=2,
    options=[Options, InputOptions],
)
def main(arguments: list[str], options: Options, inputs: InputOptions) -> None:
    """Build a decoding graph from a lexicon and a language model, or add to a model's own.

    It does the work of Kaldi's prepare_lang.sh, format_lm.sh and mkgraph.sh, and writes HCLG.fst,
    words.txt and phones/. That needs the extra `graph`. Words and sentences that are added to a
    lookahead model give a new HCLr.fst and Gr.fst, and need neither its lexicon nor the extra.
    """
    model_folder, target = map(Path, arguments)
    if not (options.lm or options.add or inputs.extra_lexicon):
        raise UsageError(
            "--lm must name a language model or a file of sentences; or give --add or "
            "--extra-lexicon"
        )
    if not 0 < options.add_share <= 1:
        raise UsageError("--add-share must be above 0 and at most 1")
    inputs.check()
    if target.exists() and not target.is_dir():
        raise NnetkitError(f"expected a folder for the graph, but {target} is a file")
    folder = open_folder(model_folder, FolderOptions(options.model))
    if target.resolve() == folder.root.resolve() and (target / "am").is_dir():
        raise NnetkitError(f"Vosk's layout has the graph in {target / 'graph'}; name that folder")
    hcl_file = lookahead_file(folder)
    if hcl_file and not (options.lm and has_lexicon(folder, inputs)):
        change_lookahead_graph(folder, hcl_file, target, options, inputs)
    else:
        _make_whole_graph(folder, target, options, inputs)
    if (folder.root / "rescore").is_dir():
        log.warn(f"{folder.root / 'rescore'} fits only the old graph; move it away to use this one")


def _make_whole_graph(
    folder: ModelFolder, target: Path, options: Options, input_options: InputOptions
) -> None:
    for other in (target / "HCLr.fst", target / "G.fst"):
        if other.exists():
            raise NnetkitError(f"new words would not fit {other}; name another graph folder")
    own_model = None if options.lm else own_language_model(folder)
    inputs = load_inputs(folder, input_options)
    words = KnownWords(
        inputs.lexicon.find,
        strict=not options.skip_missing_words,
        owner=inputs.lexicon.source,
        advice="; add a pronunciation, or give --skip-missing-words",
    )
    new_words: list[int] = []
    if own_model:
        grammar = read_own_language_model(own_model, folder, words)
        if not options.skip_missing_words:
            _check_no_word_is_lost(target / "words.txt", inputs.lexicon)
        if input_options.extra_lexicon:
            extra = read_lexicon([input_options.extra_lexicon], inputs.phones)
            new_words = list(filter(None, map(inputs.lexicon.find, extra.words.values())))
    else:
        grammar = grammar_fst(options.lm, words)
    if addition := options.addition(words, grammar, new_words):
        grammar = with_addition(grammar, addition, options.add_share)
    if not grammar.check().output:
        raise NnetkitError(f"the language model has no word of {inputs.lexicon.source}")
    target.mkdir(parents=True, exist_ok=True)
    graph = make_hclg(inputs.hmms, inputs.lexicon, inputs.pause, grammar, scratch=target)
    write_graph_folder(target, graph, inputs)
    arcs = graph.states["num_arcs"].sum()
    log.info(f"Wrote {target / 'HCLG.fst'}, with {len(graph.states)} states and {arcs} arcs")


def _check_no_word_is_lost(table: Path, lexicon: Lexicon) -> None:
    """A whole graph is built anew, so it would forget the words that an earlier call added."""
    if not table.is_file():
        return
    old_words = read_symbols(str(table), allow_commands=False).names.values()
    for word in old_words:
        if not (lexicon.find(word) or UNSPOKEN.fullmatch(word) or word.lower() in UNKNOWN_WORDS):
            raise NnetkitError(
                f"{table} has {quoted(word)}, which the new graph would lose; give the earlier "
                "additions again with the new ones, or name another graph folder"
            )
