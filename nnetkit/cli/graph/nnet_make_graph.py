from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from nnetkit.asr.folder import FolderOptions
from nnetkit.asr.graph_folder import write_graph_folder
from nnetkit.asr.layouts import open_folder
from nnetkit.base import log
from nnetkit.base.errors import NnetkitError, UsageError
from nnetkit.base.options import option
from nnetkit.cli.graph._inputs import (
    InputOptions,
    load_inputs,
    own_language_model,
    read_own_language_model,
)
from nnetkit.cli.tool import tool
from nnetkit.graph.hclg import make_hclg
from nnetkit.lm.grammar import KnownWords, grammar_fst
from nnetkit.lm.mixing import with_addition


@dataclass
class Options:
    lm: str = option("", "The language model: an ARPA file, or sentences or phrases, one a line")
    add: str = option("", "Sentences or phrases to add to that, or to the folder's own Gr.fst")
    add_share: float = option(0.1, "The probability of those, beside the model's unigrams")
    model: str = option("", "The acoustic model, if it is not the folder's final.mdl")
    skip_missing_words: bool = option(False, "Leave out words that the lexicon lacks, and warn")


@tool(
    usage="<model-folder> <graph-folder>",
    example="nnet-make-graph --lexicon=lexicon.txt --lm=lm.arpa MODEL_DIR GRAPH_DIR",
    arguments=2,
    options=[Options, InputOptions],
)
def main(arguments: list[str], options: Options, input_options: InputOptions) -> None:
    """Build a decoding graph for a model, from a lexicon and a language model.

    It does the work of Kaldi's prepare_lang.sh, format_lm.sh and mkgraph.sh, and writes HCLG.fst,
    words.txt and phones/. It needs the extra `graph`.
    """
    model_folder, target = map(Path, arguments)
    if not (options.lm or options.add):
        raise UsageError("--lm must name a language model or a file of sentences; or give --add")
    if not 0 < options.add_share <= 1:
        raise UsageError("--add-share must be above 0 and at most 1")
    for other in (target / "HCLr.fst", target / "G.fst"):
        if other.exists():
            raise NnetkitError(f"new words would not fit {other}; name another graph folder")
    if target.exists() and not target.is_dir():
        raise NnetkitError(f"expected a folder for the graph, but {target} is a file")
    folder = open_folder(model_folder, FolderOptions(options.model))
    own_model = None if options.lm else own_language_model(folder)
    inputs = load_inputs(folder, input_options)
    words = KnownWords(
        inputs.lexicon.find,
        strict=not options.skip_missing_words,
        owner=inputs.lexicon.source,
        advice="; add a pronunciation, or give --skip-missing-words",
    )
    if own_model:
        grammar = read_own_language_model(own_model, folder, words)
    else:
        grammar = grammar_fst(options.lm, words)
    if options.add:
        grammar = with_addition(grammar, grammar_fst(options.add, words), options.add_share)
    if not grammar.check().output:
        raise NnetkitError(f"the language model has no word of {inputs.lexicon.source}")
    target.mkdir(parents=True, exist_ok=True)
    graph = make_hclg(inputs.hmms, inputs.lexicon, inputs.pause, grammar, scratch=target)
    write_graph_folder(target, graph, inputs)
    arcs = graph.states["num_arcs"].sum()
    log.info(f"Wrote {target / 'HCLG.fst'}, with {len(graph.states)} states and {arcs} arcs")
