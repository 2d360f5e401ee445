"""What gmm-init-mono and gmm-init-biphone share."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from nnetkit.base import log
from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import NnetkitError, UsageError, quoted
from nnetkit.base.options import option
from nnetkit.hmm.topology import Topology
from nnetkit.hmm.tree import Tree, new_transition_model
from nnetkit.io.files import input_name
from nnetkit.io.publishing import outputs_withheld
from nnetkit.io.text import read_lines
from nnetkit.io.tokens import Writer, read_object, write_object

_MAX_DIM = 10_000


@dataclass
class TreeOptions:
    binary: bool = option(True, "Write in binary")
    shared_phones: str = option("", "A file with phones that share pdfs on each line: sets.int")


def read_topology(rxfilename: str) -> Topology:
    with read_object(rxfilename) as reader:
        return Topology.read(reader)


def feature_dim(text: str) -> int:
    if not (text.isdecimal() and len(text) < 10 and 1 <= int(text) <= _MAX_DIM):
        raise UsageError(f"the dimension must be from 1 to {_MAX_DIM}, not {quoted(text)}")
    return int(text)


def rows_of_numbers(rxfilename: str) -> Iterator[tuple[str, list[int]]]:
    """Each line that is not empty, after its place for an error message."""
    for number, line in enumerate(read_lines(rxfilename), 1):
        place, fields = f"{input_name(rxfilename)}, line {number}", line.split()
        if not all(field.isdecimal() and len(field) < 19 for field in fields):
            raise NnetkitError(f"{place}: expected whole numbers, found {quoted(line)}")
        if fields:
            yield place, [int(field) for field in fields]


def phone_sets(topology: Topology, options: TreeOptions) -> list[list[int]]:
    if not options.shared_phones:
        return [[phone] for phone in sorted(topology.entry_of_phone)]
    return [phones for _, phones in rows_of_numbers(options.shared_phones)]


def write_model_and_tree(
    names: list[str], tree: Tree, topology: Topology, gaussian: FloatArray, binary: bool
) -> None:
    """Every pdf gets the `gaussian`, whose rows are the mean and the variance."""
    model = new_transition_model(tree, topology)
    with outputs_withheld():
        with write_object(names[0], binary) as writer:
            model.write(writer)
            _write_gmms(writer, model.num_pdfs, *gaussian)
        with write_object(names[1], binary) as writer:
            tree.write(writer)
    log.info(f"The tree has {model.num_pdfs} pdfs.")


def _write_gmms(writer: Writer, count: int, mean: FloatArray, variance: FloatArray) -> None:
    """Chain training never reads them, but Kaldi's tools expect them after the transitions."""
    constant = -0.5 * np.sum(np.log(2 * np.pi * variance) + mean**2 / variance)
    for token, size in (("<DIMENSION>", len(mean)), ("<NUMPDFS>", count)):
        writer.token(token)
        writer.int(size)
    for _ in range(count):
        writer.token("<DiagGMM>")
        writer.newline()
        for token, value in (("<GCONSTS>", constant), ("<WEIGHTS>", 1)):
            writer.token(token)
            writer.vector(np.array([value], np.float32))
        for token, row in (("<MEANS_INVVARS>", mean / variance), ("<INV_VARS>", 1 / variance)):
            writer.token(token)
            writer.matrix(np.array([row], np.float32))
        writer.token("</DiagGMM>")
        writer.newline()
