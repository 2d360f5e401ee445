"""The network that a run starts from: a new one, or an existing one made ready for fine-tuning."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from fnmatch import fnmatchcase

from nnetkit.base.errors import NnetkitError, located, quoted, suggestion
from nnetkit.io.text import read_text
from nnetkit.nnet.config import apply_config, random_generator
from nnetkit.nnet.descriptors import NodeRef
from nnetkit.nnet.from_xconfig import apply_xconfig
from nnetkit.nnet.loading import load_model
from nnetkit.nnet.network import Nnet, NodeKind
from nnetkit.nnet.surgery import (
    remove_nodes,
    remove_orphan_components,
    remove_orphan_nodes,
    with_output,
)
from nnetkit.recipe.acoustic.settings import AcousticExperiment
from nnetkit.recipe.settings_file import SettingsFile
from nnetkit.train.members import is_batch_norm
from nnetkit.xconfig.detect import is_xconfig


def is_chain_model(path: str) -> bool:
    acoustic = load_model(path, allow_commands=False).acoustic
    return acoustic is not None and not acoustic.transitions.topology.is_hmm


def starting_network(
    experiment: AcousticExperiment,
    settings: SettingsFile,
    feat_dim: int,
    num_units: int,
    output_names: Collection[str],
) -> Nnet:
    """It has no outputs but those of `output_names`, and needs only the one called `output`."""
    init = experiment.init
    nnet = load_model(init.model, allow_commands=False).nnet if init.model else Nnet()
    nnet.set_test_mode(False)
    old_components = list(nnet.components)
    if path := experiment.network:
        values = {"feat_dim": str(feat_dim), "num_units": str(num_units)}
        template = read_text(path, allow_commands=False, keep_bytes=True)
        text = re.sub(r"\$(feat_dim|num_units)\b", lambda name: values[name[1]], template)
        if is_xconfig(text):
            apply_xconfig(nnet, text, path, experiment.seed, stand_ins=False)
        else:
            apply_config(nnet, text, path, random_generator(experiment.seed))
    with located(experiment.network or init.model):
        outputs = nnet.names_of(NodeKind.OUTPUT)
        kept = [name for name in output_names if name in outputs]
        if len(kept) > 1 and not init.replace_output:
            remove_nodes(nnet, [nnet.node_index(name) for name in outputs if name not in kept])
            remove_orphan_nodes(nnet)
        else:
            nnet = with_output(nnet, "output")
        if init.replace_output:
            _replace_output(nnet, num_units, experiment.seed)
        remove_orphan_components(nnet)
        keeps_some = any(new is old for new in nnet.components for old in old_components)
        if init.model and experiment.network and not keeps_some:
            raise NnetkitError(
                f"it keeps no layer of {init.model}, so nothing would be fine-tuned; "
                "remove `network` from the experiment, or give --network="
            )
        _check_dims(nnet, feat_dim, num_units)
    with located(settings.place("init.freeze")):
        list(_frozen(nnet, init.freeze))  # raises if a pattern matches nothing
    return nnet


def _check_dims(nnet: Nnet, feat_dim: int, num_units: int) -> None:
    if (takes := nnet.node_dim(nnet.node_index("input"))) != feat_dim:
        raise NnetkitError(
            f"the network takes {takes} features, but they have dimension {feat_dim}; "
            "check features.config, or write dim=$feat_dim in an xconfig"
        )
    for name in nnet.names_of(NodeKind.OUTPUT):
        if (gives := nnet.node_dim(nnet.node_index(name))) != num_units:
            raise NnetkitError(
                f"the node {quoted(name)} has {gives} outputs, but there are {num_units} units; "
                "write dim=$num_units in an xconfig, or set init.replace-output"
            )


def _last_layer(nnet: Nnet) -> int:
    """The first component node with parameters on the way back from the output."""
    index = nnet.node_index("output")
    for _ in nnet.nodes:  # which bounds the walk, in case it goes in a circle
        is_component = nnet.nodes[index].kind is NodeKind.COMPONENT
        if is_component and nnet.component_at(index).parameter_names:
            return index
        sources = nnet.sources_of(index)
        if len(sources) != 1:
            break
        index = sources[0]
    raise NnetkitError("its output does not come from one layer; add a new one with `network`")


def _replace_output(nnet: Nnet, num_units: int, seed: int) -> None:
    """The last layer becomes a new affine one, and the output reads it directly."""
    output, index = nnet.node_index("output"), _last_layer(nnet)
    name = nnet.component_names[nnet.nodes[index].component]
    dim = nnet.node_dim(index - 1)  # a component node follows the node of its input
    nnet.nodes[output] = replace(nnet.nodes[output], descriptor=(NodeRef(index),))
    remove_orphan_nodes(nnet)
    line = (
        f"component name={name} type=NaturalGradientAffineComponent input-dim={dim} "
        f"output-dim={num_units} param-stddev=0 bias-stddev=0 max-change=1.5"
    )
    apply_config(nnet, line, "the new output layer", random_generator(seed))


def _frozen(nnet: Nnet, patterns: str) -> Iterator[int]:
    """The components to freeze. A pattern matches a component's name, or that of its layer."""
    for pattern in patterns.split():
        found = [
            index
            for index, name in enumerate(nnet.component_names)
            if fnmatchcase(name, pattern) or fnmatchcase(name, f"{pattern}.*")
        ]
        if not found:
            nearest = suggestion(pattern, {name.partition(".")[0] for name in nnet.component_names})
            raise NnetkitError(f"no layer or component matches {quoted(pattern)}{nearest}")
        yield from found


def freeze(nnet: Nnet, patterns: str) -> None:
    """Frozen batch norm keeps its statistics, so that the layer computes what it did."""
    for component in (nnet.components[index] for index in _frozen(nnet, patterns)):
        if is_batch_norm(component):
            component.set_test_mode(True)
        elif hasattr(component, "learning_rate_factor"):
            component.learning_rate_factor = 0.0


def thaw(nnet: Nnet, patterns: str, original: Nnet) -> None:
    """Undo `freeze`, so that the next run from this model is free to choose."""
    for index in _frozen(nnet, patterns):
        nnet.components[index] = original.components[index]
