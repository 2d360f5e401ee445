from __future__ import annotations

from nnetkit.base import log
from nnetkit.base.errors import located
from nnetkit.cli.graph._inputs import read_tree
from nnetkit.cli.tool import tool
from nnetkit.fst.acceptor_file import load_acceptor, save_acceptor
from nnetkit.graph.chain import denominator_graph, normalization_graph, pdf_graph
from nnetkit.graph.context import with_hmms
from nnetkit.graph.hmms import HmmSet
from nnetkit.hmm.transitions import read_transition_model
from nnetkit.io.files import input_name
from nnetkit.io.publishing import outputs_withheld


@tool(
    usage="<tree> <transition-model> <phone-lm> <den-fst-out> <normalization-fst-out>",
    example="chain-make-den-fst tree 0.trans_mdl phone_lm.fst den.fst normalization.fst",
    arguments=5,
)
def main(arguments: list[str]) -> None:
    """Make the denominator of LF-MMI, and the graph that adds its costs to the examples.

    It takes any tree and topology, and needs the extra `graph`.
    """
    tree_file, model_file, lm_file, den_file, normalization_file = arguments
    model = read_transition_model(model_file)
    hmms = HmmSet(model, read_tree(tree_file, model, model_file), 1, 1)
    phone_lm = load_acceptor(lm_file)
    with located(input_name(lm_file)):
        denominator = denominator_graph(pdf_graph(model, with_hmms(hmms, phone_lm.as_fst())))
        normalization = normalization_graph(denominator)
    with outputs_withheld():
        save_acceptor(denominator, den_file)
        save_acceptor(normalization, normalization_file)
    log.info(
        f"The denominator has {denominator.num_states} states and {len(denominator.labels)} arcs, "
        f"with {len(set(denominator.labels.tolist()))} of the {model.num_pdfs} pdfs."
    )
