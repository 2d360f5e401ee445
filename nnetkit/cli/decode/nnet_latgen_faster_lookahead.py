from __future__ import annotations

from nnetkit.cli.decode._latgen import OUTPUTS, LatgenOptions, one_decoder
from nnetkit.cli.decode._network_latgen import AcousticModel, NetworkOptions
from nnetkit.cli.tool import tool
from nnetkit.decode.graph import read_lookahead_graph


@tool(
    usage=f"<model> <HCLr.fst> <Gr.fst> <disambig_tid.int> <features-rspecifier> {OUTPUTS}",
    example="nnet-latgen-faster-lookahead --acoustic-scale=1 --beam=10 --lattice-beam=2 final.mdl "
    "HCLr.fst Gr.fst disambig_tid.int ark:test_feats.ark ark:lats.ark",
    arguments=(6, 8),
    options=[LatgenOptions, NetworkOptions],
    kaldi_name="nnet3-latgen-faster-lookahead",
)
def main(arguments: list[str], options: LatgenOptions, network: NetworkOptions) -> None:
    """Decode features to lattices, composing the lexicon and the language model on the way."""
    model_name, hcl_name, grammar_name, disambiguation_name, rspecifier, *wspecifiers = arguments
    options.check()
    model = AcousticModel(model_name, network)
    graph = read_lookahead_graph(hcl_name, grammar_name, disambiguation_name)
    decoder_of = one_decoder(graph, model.transitions, options)
    model.write_lattices(rspecifier, decoder_of, wspecifiers, options)
