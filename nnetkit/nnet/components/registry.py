"""Component classes by Kaldi's names. A module is imported when one of its types is first used."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

import numpy as np

from nnetkit.base.errors import NnetkitError, located, quoted, suggestion
from nnetkit.nnet.component import Component, Precomputed

if TYPE_CHECKING:
    from nnetkit.io.tokens import Reader
    from nnetkit.nnet.config_line import ConfigLine

_TYPES_IN_MODULE = {
    "activations": "Sigmoid Tanh RectifiedLinear Softmax LogSoftmax",
    "affine": "Affine NaturalGradientAffine FixedAffine",
    "attention": "RestrictedAttention",
    "backprop_truncation": "BackpropTruncation",
    "batch_norm": "BatchNorm",
    "block_affine": "BlockAffine RepeatedAffine NaturalGradientRepeatedAffine",
    "clip_gradient": "ClipGradient",
    "columns": "NoOp Permute SumBlock SumGroup",
    "composite": "Composite",
    "constant": "Constant ConstantFunction",
    "convolution": "Convolution",
    "distribute": "Distribute",
    "dropout": "Dropout",
    "dropout_mask": "DropoutMask",
    "fixed_vector": "FixedScale FixedBias",
    "general_dropout": "GeneralDropout",
    "groups": "Pnorm ElementwiseProduct",
    "gru": "GruNonlinearity OutputGruNonlinearity",
    "linear": "Linear",
    "lstm": "LstmNonlinearity",
    "maxpooling": "Maxpooling",
    "normalize": "Normalize",
    "per_element": "PerElementScale NaturalGradientPerElementScale PerElementOffset",
    "scale_and_offset": "ScaleAndOffset",
    "spec_augment": "SpecAugmentTimeMask",
    "statistics_extraction": "StatisticsExtraction",
    "statistics_pooling": "StatisticsPooling",
    "tdnn": "Tdnn",
    "time_height_convolution": "TimeHeightConvolution",
}
_MODULE_OF = {
    f"{name}Component": module
    for module, names in _TYPES_IN_MODULE.items()
    for name in names.split()
}
TYPE_NAMES = tuple(sorted(_MODULE_OF))

# The types of encoder-decoder models, which Kaldi does not have.
_MODULE_OF |= {
    "CrossEntropyComponent": "words",
    "EmbeddingComponent": "words",
    "GatherRowsComponent": "gather",
    "MemoryContextComponent": "memory_attention",
    "MemoryWeightsComponent": "memory_attention",
    "PlainLstmComponent": "plain_lstm",
}


def _unknown_type(type_name: str) -> str:
    short = [name.removesuffix("Component") for name in TYPE_NAMES]  # all share the ending
    nearest = suggestion(type_name.removesuffix("Component"), short).replace("'?", "Component'?")
    return f"unknown component type {quoted(type_name)}{nearest}"


def component_class(type_name: str) -> type[Component]:
    if type_name not in _MODULE_OF:
        raise NnetkitError(_unknown_type(type_name))
    module = import_module(f"{__package__}.{_MODULE_OF[type_name]}")
    found: type[Component] = getattr(module, type_name)
    return found


def read_component(reader: Reader) -> Component:
    """Read a component, with both its tags."""
    tag = reader.token()
    if not (tag.startswith("<") and tag.endswith(">")):
        raise reader.error(f"expected a component's tag, but found {quoted(tag)}")
    if tag[1:-1] not in _MODULE_OF:
        raise reader.error(_unknown_type(tag[1:-1]))
    with np.errstate(all="ignore"):  # statistics of a diverged model are carried as they are
        return component_class(tag[1:-1]).read(reader)


def read_precomputed(reader: Reader) -> Precomputed:
    """Read the precomputed indexes of any type, with both their tags."""
    tag = reader.token()
    owner = tag[1:].removesuffix("PrecomputedIndexes>")
    known = owner in _MODULE_OF and tag == f"<{owner}PrecomputedIndexes>"
    cls = component_class(owner) if known else Component
    if not hasattr(cls, "read_precomputed"):
        raise reader.error(f"expected a tag of precomputed indexes, but found {quoted(tag)}")
    data: Precomputed = cls.read_precomputed(reader)  # what stands between the tags
    reader.expect(f"</{tag[1:]}")
    return data


def new_component(line: ConfigLine, rng: np.random.Generator) -> Component:
    """The component that the line's `type` and other keys describe. All keys must be used."""
    cls = component_class(line.string("type"))
    with located(cls.__name__):
        component = cls.from_config(line, rng)
        line.check_all_used()
    return component
