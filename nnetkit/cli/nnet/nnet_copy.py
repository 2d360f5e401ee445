from __future__ import annotations

from dataclasses import dataclass

from nnetkit.base.errors import located
from nnetkit.base.options import option
from nnetkit.cli.nnet._models import EditOptions, WriteOptions
from nnetkit.cli.tool import tool
from nnetkit.io.files import input_name
from nnetkit.nnet.arithmetic import scale_nnet
from nnetkit.nnet.loading import load_model, save_model
from nnetkit.nnet.model_file import StoredModel
from nnetkit.nnet.weights import set_weights


@dataclass
class Options(WriteOptions):
    batchnorm_test_mode: bool = option(
        False, "Whether batch norm uses its stored statistics; --prepare-for-test implies it"
    )
    set_weights: str = option("", "An .npz or .safetensors file of weights to put in, before edits")


@tool(
    usage="<model> <raw-out>",
    example="nnet-copy --edits='remove-output-nodes name=*-xent; remove-orphans' final.mdl a.raw",
    arguments=2,
    options=[Options, EditOptions],
    kaldi_name="nnet3-copy",
)
def main(arguments: list[str], options: Options, editing: EditOptions) -> None:
    """Copy a network, with edits, and write it as a raw one.

    The edit directives, where * in a name stands for any text:
      apply-svd name= bottleneck-dim= | energy-threshold= [shrinkage-threshold=]
      convert-to-fixed-affine [name=]
      reduce-rank name= rank=
      remove-orphan-components
      remove-orphan-nodes [remove-orphan-inputs=]
      remove-orphans [remove-orphan-inputs=]
      remove-output-nodes name=
      rename-node old-name= new-name=
      set-dropout-proportion [name=] proportion=
      set-learning-rate [name=] learning-rate=
      set-learning-rate-factor [name=] learning-rate-factor=
    """
    nnet = load_model(arguments[0]).nnet
    editing.apply_config(nnet)
    if options.set_weights:
        from nnetkit.export.weight_files import read_weights

        weights = read_weights(options.set_weights)
        with located(input_name(options.set_weights)):
            set_weights(nnet, weights)
    editing.apply_learning_rate(nnet)
    scale_nnet(nnet, editing.scale)
    editing.apply_directives(nnet)
    for component in nnet.components:
        if component.type_name == "BatchNormComponent":
            component.set_test_mode(options.batchnorm_test_mode)
    editing.apply_test_mode(nnet)
    save_model(StoredModel(nnet), arguments[1], options.binary)
