from __future__ import annotations

from nnetkit.cli.decode._latgen import OUTPUTS, LatgenOptions, open_decoders
from nnetkit.cli.decode._network_latgen import AcousticModel, NetworkOptions
from nnetkit.cli.nnet._utterances import BatchOptions
from nnetkit.cli.tool import tool


@tool(
    usage=f"<model> <HCLG.fst | graphs-rspecifier> <features-rspecifier> {OUTPUTS}",
    example="nnet-latgen-faster --acoustic-scale=1 --beam=15 --lattice-beam=8 final.mdl HCLG.fst "
    "ark:test_feats.ark 'ark:| gzip -c > lat.gz'",
    arguments=(4, 6),
    options=[LatgenOptions, NetworkOptions, BatchOptions],
    kaldi_name="nnet3-latgen-faster",
    kaldi_variants=("-parallel", "-batch"),
)
def main(
    arguments: list[str], options: LatgenOptions, network: NetworkOptions, _: BatchOptions
) -> None:
    """Decode features to lattices, with a network and a graph."""
    model_name, graph_name, rspecifier, *wspecifiers = arguments
    options.check()
    model = AcousticModel(model_name, network)
    with open_decoders(graph_name, model.transitions, options) as decoder_of:
        model.write_lattices(rspecifier, decoder_of, wspecifiers, options)
