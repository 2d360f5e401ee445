from __future__ import annotations

from dataclasses import dataclass

from nnetkit.base.options import option
from nnetkit.cli.nnet._models import EditOptions, WriteOptions, acoustic_part, save_acoustic_model
from nnetkit.cli.tool import tool
from nnetkit.nnet.arithmetic import scale_nnet
from nnetkit.nnet.loading import load_model, save_model
from nnetkit.nnet.model_file import StoredModel


@dataclass
class Options(WriteOptions):
    raw: bool = option(False, "Write the network alone, without transition model and priors")
    set_raw_nnet: str = option("", "A network that replaces the model's, before any other change")
    convert_repeated_to_block: bool = option(
        False, "Turn each repeated affine component into a block affine one that computes the same"
    )


@tool(
    usage="<model> <model-out>",
    example="nnet-am-copy --prepare-for-test=true 40.mdl final.mdl",
    arguments=2,
    options=[Options, EditOptions],
    kaldi_name="nnet3-am-copy",
)
def main(arguments: list[str], options: Options, editing: EditOptions) -> None:
    """Copy an acoustic model, with edits. `nnet-copy --help` lists the edit directives."""
    source, destination = arguments
    model = load_model(source)
    acoustic = None if options.raw else acoustic_part(model, source)
    nnet = load_model(options.set_raw_nnet).nnet if options.set_raw_nnet else model.nnet
    editing.apply_config(nnet)
    if options.convert_repeated_to_block:
        from nnetkit.nnet.unsharing import without_repeats

        nnet.components = list(map(without_repeats, nnet.components))
    editing.apply_learning_rate(nnet)
    editing.apply_directives(nnet)
    scale_nnet(nnet, editing.scale)
    editing.apply_test_mode(nnet)
    if acoustic:
        origin = options.set_raw_nnet or source
        save_acoustic_model(nnet, acoustic, origin, destination, options.binary)
    else:
        save_model(StoredModel(nnet), destination, options.binary)
