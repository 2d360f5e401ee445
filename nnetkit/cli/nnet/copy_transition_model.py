from __future__ import annotations

from nnetkit.cli.nnet._models import WriteOptions
from nnetkit.cli.tool import tool
from nnetkit.io.tokens import write_object
from nnetkit.nnet.transition_file import load_transitions


@tool(
    usage="<model> <transition-model-out>",
    example="copy-transition-model final.mdl 0.trans_mdl",
    arguments=2,
    options=[WriteOptions],
)
def main(arguments: list[str], options: WriteOptions) -> None:
    """Write the transition model of any of Kaldi's acoustic models by itself."""
    transitions = load_transitions(arguments[0])
    with write_object(arguments[1], options.binary) as writer:
        transitions.write(writer)
