from __future__ import annotations

from dataclasses import dataclass

from nnetkit.base.options import option
from nnetkit.cli.nnet._models import WriteOptions
from nnetkit.cli.tool import tool
from nnetkit.nnet.loading import apply_config_file, load_model, save_model
from nnetkit.nnet.model_file import StoredModel
from nnetkit.nnet.network import Nnet


@dataclass
class Options(WriteOptions):
    srand: int = option(0, "Seed of the initial parameters")


@tool(
    usage="[<existing-model>] <config|xconfig> <raw-out>",
    example="nnet-init --srand=1 network.config 0.raw",
    arguments=(2, 3),
    options=[Options],
    kaldi_name="nnet3-init",
)
def main(arguments: list[str], options: Options) -> None:
    """Make a raw network from a config or an xconfig.

    Given an existing model, it adds the layers to that, and replaces those of the same names.
    """
    *existing, config, destination = arguments
    nnet = load_model(existing[0]).nnet if existing else Nnet()
    apply_config_file(nnet, config, options.srand)
    save_model(StoredModel(nnet), destination, options.binary)
