from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np

from nnetkit.base.errors import NnetkitError, UsageError, located, quoted
from nnetkit.base.options import option
from nnetkit.cli.graph._flat_start import (
    TreeOptions,
    feature_dim,
    phone_sets,
    read_topology,
    rows_of_numbers,
    write_model_and_tree,
)
from nnetkit.cli.tool import tool
from nnetkit.hmm.flat_start import Tying, biphone_tree


@dataclass
class Options(TreeOptions):
    ci_phones: str = option("", "Phones whose pdfs do not depend on context, as in 1:2:3")
    phone_counts: str = option(
        "", "A file of lines 'LEFT PHONE COUNT' and 'PHONE COUNT', by which rare ones share pdfs"
    )
    min_biphone_count: int = option(100, "A biphone seen less often has the pdfs of its phone")
    min_monophone_count: int = option(20, "Phones seen at most this often share their pdfs")


@tool(
    usage="<topology> <feature-dim> <model-out> <tree-out>",
    example="gmm-init-biphone --shared-phones=lang/phones/sets.int lang/topo 10 0.mdl bi.tree",
    arguments=4,
    options=[Options],
)
def main(arguments: list[str], options: Options) -> None:
    """Make the full biphone tree of flat-start chain training, and a model with its transitions.

    The model's Gaussians are never used, so any dimension serves.
    """
    if not re.fullmatch(r"([0-9]{1,9}(:[0-9]{1,9})*)?", options.ci_phones):
        raise UsageError(f"bad --ci-phones {quoted(options.ci_phones)}: expected 1:2:3")
    independent = [int(phone) for phone in options.ci_phones.split(":") if phone]
    dim, topology = feature_dim(arguments[1]), read_topology(arguments[0])
    sets, tying = phone_sets(topology, options), _tying(options) if options.phone_counts else None
    with located(options.shared_phones or arguments[0]):
        tree = biphone_tree(topology, sets, independent, tying)
    write_model_and_tree(arguments[2:], tree, topology, np.ones((2, dim)), options.binary)


def _tying(options: Options) -> Tying:
    biphones, phones = {}, {}
    for place, numbers in rows_of_numbers(options.phone_counts):
        match numbers:
            case [left, phone, count]:
                biphones[left, phone] = count
            case [phone, count]:
                phones[phone] = count
            case _:
                raise NnetkitError(f"{place}: expected one or two phones, and then their count")
    return Tying(biphones, phones, options.min_biphone_count, options.min_monophone_count)
