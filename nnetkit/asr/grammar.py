"""Replaces a model's language model at run time, by a list of phrases or by an ARPA file."""

from __future__ import annotations

from nnetkit.asr.graph_words import GraphDecoder
from nnetkit.asr.model import SpeechModel
from nnetkit.base.errors import NnetkitError
from nnetkit.fst.fst import Fst
from nnetkit.lm.grammar import Grammar, KnownWords, grammar_fst, source_of
from nnetkit.lm.grammar import phrases_of_json as phrases_of_json


def grammar_decoder(model: SpeechModel, grammar: Grammar, *, strict: bool = True) -> GraphDecoder:
    """What a `Recognizer` or `Transcriber` takes in place of the model's decoder.

    A word that the model lacks is an error, or without `strict` is left out with a warning.
    """
    if reason := why_no_grammar(model):
        raise NnetkitError(reason)
    decoder = model.decoder
    assert isinstance(decoder, GraphDecoder)
    fst = grammar_fst(grammar, KnownWords(decoder.vocabulary.find, strict))
    arcs = fst.arcs().copy()
    arcs["input"] = decoder.vocabulary.lexicon_labels(arcs["output"])
    fst = Fst.from_arcs(fst.start, fst.states["final_cost"], fst.sources(), arcs)
    lexicon = decoder.search.graph.lexicon
    assert lexicon
    return decoder.with_graph(lexicon.with_grammar(fst, source_of(grammar)))


def why_no_grammar(model: SpeechModel) -> str:
    """Empty if the model can take one."""
    start = f"the model in {model.folder.root} cannot take a phrase list or another language model"
    if not isinstance(model.decoder, GraphDecoder):
        return f"{start}: it is a CTC model, which spells its words and has no lexicon"
    if model.decoder.search.graph.lexicon is None:
        return (
            f"{start}: its own is compiled into HCLG.fst. That needs a graph in two parts, "
            "HCLr.fst and Gr.fst, as Vosk's small models have and mkgraph_lookahead.sh makes"
        )
    return ""
