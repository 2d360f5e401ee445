from __future__ import annotations

from nnetkit.base.errors import located
from nnetkit.cli.tool import tool
from nnetkit.io.files import input_name
from nnetkit.nnet.loading import load_model
from nnetkit.report.info import acoustic_model_info


@tool(
    usage="<model>",
    example="nnet-am-info final.mdl",
    arguments=1,
    kaldi_name="nnet3-am-info",
)
def main(arguments: list[str]) -> None:
    """Print an acoustic model's dimensions and priors, and then what nnet-info prints."""
    model = load_model(arguments[0])
    with located(input_name(arguments[0])):
        lines = acoustic_model_info(model)
    print(*lines, sep="\n")
