"""What the tools that write models share."""

from __future__ import annotations

from dataclasses import dataclass

from nnetkit.base import log
from nnetkit.base.errors import NnetkitError, located
from nnetkit.base.options import option
from nnetkit.io.files import input_name
from nnetkit.nnet.loading import save_model
from nnetkit.nnet.model_file import Acoustic, StoredModel, no_priors
from nnetkit.nnet.network import Nnet
from nnetkit.nnet.validation import is_simple


@dataclass
class WriteOptions:
    binary: bool = option(True, "Write the model in binary; false writes text")


@dataclass
class EditOptions:
    nnet_config: str = option("", "Config or xconfig whose layers are added or replaced, first")
    learning_rate: float = option(
        -1.0, "If not negative, every component learns at this rate times its own factor"
    )
    scale: float = option(1.0, "Multiply the parameters and the stored statistics by this")
    edits_config: str = option("", "File of edit directives, one on each line")
    edits: str = option("", "Edit directives with ';' between them, applied after --edits-config")
    prepare_for_test: bool = option(
        False, "Put batch norm and dropout in test mode, and merge consecutive affine layers"
    )

    def apply_config(self, nnet: Nnet) -> None:
        from nnetkit.nnet.loading import apply_config_file

        if self.nnet_config:
            apply_config_file(nnet, self.nnet_config)

    def apply_learning_rate(self, nnet: Nnet) -> None:
        from nnetkit.nnet.edits import set_learning_rate

        if self.learning_rate >= 0:
            set_learning_rate(nnet, self.learning_rate)

    def apply_directives(self, nnet: Nnet) -> None:
        from nnetkit.io.text import read_text
        from nnetkit.nnet.edits import apply_edits

        if self.edits_config:
            edits = read_text(self.edits_config, keep_bytes=True)
            apply_edits(nnet, edits, input_name(self.edits_config))
        apply_edits(nnet, self.edits.replace(";", "\n"), "--edits")

    def apply_test_mode(self, nnet: Nnet) -> None:
        from nnetkit.nnet.collapse import collapse

        if self.prepare_for_test:
            nnet.set_test_mode(True)
            collapse(nnet)


def acoustic_part(model: StoredModel, rxfilename: str) -> Acoustic:
    if model.acoustic is None:
        raise NnetkitError(
            f"{input_name(rxfilename)}: this is a raw network, without a transition model; "
            "nnet-am-init adds one"
        )
    return model.acoustic


def save_acoustic_model(
    nnet: Nnet, acoustic: Acoustic, source: str, wxfilename: str, binary: bool
) -> None:
    """Write a .mdl file whose context and priors agree with the network, read from `source`."""
    from nnetkit.compiler.context import network_context

    with located(input_name(source)):
        if not is_simple(nnet):
            raise NnetkitError(
                "an acoustic model needs an output named 'output' and an input named 'input', and "
                "'ivector' must be among any other inputs"
            )
        acoustic.context = network_context(nnet)
    outputs, pdfs = nnet.node_dim(nnet.node_index("output")), acoustic.transitions.num_pdfs
    if acoustic.priors.size not in (0, outputs):
        log.warn(f"dropping the {acoustic.priors.size} priors: the output has dimension {outputs}")
        acoustic.priors = no_priors()
    if pdfs != outputs:
        log.warn(f"the transition model has {pdfs} pdfs, but the output has dimension {outputs}")
    save_model(StoredModel(nnet, acoustic), wxfilename, binary)
