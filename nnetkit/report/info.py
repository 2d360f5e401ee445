"""What `nnet-info` and `nnet-am-info` print, in Kaldi's layout, which scripts parse."""

from __future__ import annotations

from nnetkit.compiler.context import network_context
from nnetkit.nnet.config import config_lines
from nnetkit.nnet.model_file import StoredModel
from nnetkit.nnet.network import Nnet
from nnetkit.nnet.validation import is_simple


def network_info(nnet: Nnet) -> list[str]:
    lines = []
    if is_simple(nnet):
        left, right = network_context(nnet)
        lines += [f"left-context: {left}", f"right-context: {right}"]
    lines.append(f"num-parameters: {sum(each.num_parameters for each in nnet.components)}")
    lines.append(f"modulus: {nnet.modulus}")
    lines += config_lines(nnet, with_dims=True)
    for name, component in zip(nnet.component_names, nnet.components):
        lines.append(f"component name={name} type={component.info()}")
    return lines


def acoustic_model_info(model: StoredModel) -> list[str]:
    nnet, priors = model.nnet, model.priors
    lines = []
    for key, name in (("input-dim", "input"), ("ivector-dim", "ivector"), ("num-pdfs", "output")):
        index = nnet.find_node(name)
        lines.append(f"{key}: {-1 if index is None else nnet.node_dim(index)}")
    lines.append(f"prior-dimension: {priors.size}")
    if priors.size:
        lines.append(f"prior-sum: {priors.sum(dtype=float):g}")
        lines += [f"prior-min: {priors.min():g}", f"prior-max: {priors.max():g}"]
    return [*lines, "# Nnet info follows.", *network_info(nnet)]
