from __future__ import annotations

from nnetkit.base.errors import located
from nnetkit.cli.tool import tool
from nnetkit.io.files import input_name
from nnetkit.nnet.loading import load_model
from nnetkit.report.info import network_info


@tool(
    usage="<model>",
    example="nnet-info final.raw",
    arguments=1,
    kaldi_name="nnet3-info",
)
def main(arguments: list[str]) -> None:
    """Print a network's context, size, nodes and components."""
    model = load_model(arguments[0])
    with located(input_name(arguments[0])):
        lines = network_info(model.nnet)
    print(*lines, sep="\n")
