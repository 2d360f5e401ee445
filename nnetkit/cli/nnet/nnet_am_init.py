from __future__ import annotations

from nnetkit.base.errors import located
from nnetkit.cli.nnet._models import WriteOptions, save_acoustic_model
from nnetkit.cli.tool import tool
from nnetkit.hmm.topology import Topology
from nnetkit.hmm.transitions import TransitionModel
from nnetkit.hmm.tree import Tree, new_transition_model
from nnetkit.io.files import input_name
from nnetkit.io.tokens import read_object
from nnetkit.nnet.loading import load_model
from nnetkit.nnet.model_file import Acoustic
from nnetkit.nnet.transition_file import load_transitions


@tool(
    usage="(<transition-model> | <tree> <topology>) <network> <model-out>",
    example="nnet-am-init 0.trans_mdl 0.raw 0.mdl",
    arguments=(3, 4),
    options=[WriteOptions],
    kaldi_name="nnet3-am-init",
)
def main(arguments: list[str], options: WriteOptions) -> None:
    """Join a transition model and a network into an acoustic model, without priors.

    Any of Kaldi's acoustic models can give the transition model.
    """
    *sources, network, destination = arguments
    transitions = _from_tree(*sources) if len(sources) == 2 else load_transitions(sources[0])
    nnet = load_model(network).nnet
    save_acoustic_model(nnet, Acoustic(transitions), network, destination, options.binary)


def _from_tree(tree_name: str, topology_name: str) -> TransitionModel:
    with read_object(tree_name) as reader:
        tree = Tree.read(reader)
    with read_object(topology_name) as reader:
        topology = Topology.read(reader)
    with located(f"{input_name(tree_name)} with {input_name(topology_name)}"):
        return new_transition_model(tree, topology)
