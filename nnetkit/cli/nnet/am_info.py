from __future__ import annotations

from nnetkit.cli.tool import tool
from nnetkit.nnet.transition_file import load_transitions


@tool(usage="<model>", example="am-info final.mdl", arguments=1)
def main(arguments: list[str]) -> None:
    """Print the sizes of the transition model in any of Kaldi's acoustic models."""
    model = load_transitions(arguments[0])
    print("number of phones", len(model.topology.entry_of_phone))
    print("number of pdfs", model.num_pdfs)
    print("number of transition-ids", len(model.log_probs) - 1)
    print("number of transition-states", len(model.tuples))
