"""Kaldi's phonetic decision trees, and the transition model that follows from one."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from nnetkit.base.errors import NnetkitError, quoted
from nnetkit.hmm.topology import Topology
from nnetkit.hmm.transitions import TransitionModel
from nnetkit.io.matrices import unexpected
from nnetkit.io.tokens import Reader, Writer

MAX_DEPTH = 400
MAX_WIDTH = 100
PDF_CLASS = -1  # the key that asks for it; the others are places in the window of phones
_UNSIGNED_MARK = b"\xfc"  # stands before an unsigned integer of four bytes

Contexts = Mapping[int, frozenset[int]]  # the values that each key may have


class _Split(NamedTuple):
    key: int
    yes_values: frozenset[int]
    yes: Branch
    no: Branch


class _TableSplit(NamedTuple):
    key: int
    branches: list[Branch]


Branch = _Split | _TableSplit | int | None


class Tree(NamedTuple):
    """Maps a window of phones and a pdf class to a pdf."""

    width: int
    center: int
    root: Branch

    @classmethod
    def read(cls, reader: Reader) -> Tree:
        if not reader.accept("ContextDependency"):
            raise unexpected(reader, "a tree")
        width, center = reader.int(), reader.int()
        if not 0 <= center < width <= MAX_WIDTH:
            raise reader.error(f"the tree's window has {width} phones and its center at {center}")
        if reader.accept("ToLength"):  # in old files
            _read_branch(reader, width, 0)
        reader.expect("ToPdf")
        root = _read_branch(reader, width, 0)
        reader.expect("EndContextDependency")
        return cls(width, center, root)

    def write(self, writer: Writer) -> None:
        writer.token("ContextDependency")
        writer.int(self.width)
        writer.int(self.center)
        writer.token("ToPdf")
        _write_branch(writer, self.root)
        writer.token("EndContextDependency")

    def pdf(self, window: Sequence[int], pdf_class: int) -> int | None:
        """None if the tree has no answer."""
        values, branch = (*window, pdf_class), self.root  # so the key PDF_CLASS is the last
        while isinstance(branch, tuple):
            value = values[branch.key]
            if isinstance(branch, _Split):
                branch = branch.yes if value in branch.yes_values else branch.no
            else:
                branch = branch.branches[value] if value < len(branch.branches) else None
        return branch

    @property
    def num_pdfs(self) -> int:
        highest, pending = -1, [self.root]
        while pending:
            branch = pending.pop()
            if isinstance(branch, _Split):
                pending += [branch.yes, branch.no]
            elif isinstance(branch, _TableSplit):
                pending += branch.branches
            elif branch is not None:
                highest = max(highest, branch)
        return highest + 1


def table_split(key: int, branches: Mapping[int, Branch]) -> Branch:
    """A node with a branch for each value of the key."""
    return _TableSplit(key, [branches.get(value) for value in range(max(branches, default=-1) + 1)])


def new_transition_model(tree: Tree, topology: Topology) -> TransitionModel:
    """A state for each pair of pdfs that an HMM state has in some context."""
    phones = frozenset({0, *topology.entry_of_phone})  # 0 stands beyond an utterance's ends
    rows, probabilities = [], [1.0]
    for phone, entry in sorted(topology.entry_of_phone.items()):
        contexts = {**dict.fromkeys(range(tree.width), phones), tree.center: frozenset({phone})}
        for number, state in enumerate(topology.entries[entry]):
            if state.forward_pdf_class < 0:
                continue
            pairs = {
                (forward, self_loop)
                for forward, narrowed in _pdfs(tree, contexts, state.forward_pdf_class)
                for self_loop, _ in _pdfs(tree, narrowed, state.self_loop_pdf_class)
            }
            if not pairs:
                raise NnetkitError(
                    f"the tree has no pdf for state {number} of phone {phone}; was it built with "
                    "this topology?"
                )
            rows += [(phone, number, *pair) for pair in sorted(pairs)]
            probabilities += [probability for _, probability in state.transitions] * len(pairs)
    if not rows or not all(probability > 0 for probability in probabilities):
        raise NnetkitError("the topology has no pdfs, or a transition without a probability")
    log_probs = np.log(probabilities).astype(np.float32)
    return TransitionModel(topology, np.array(rows, np.int32), log_probs)


def _pdfs(tree: Tree, contexts: Contexts, pdf_class: int) -> Iterator[tuple[int, Contexts]]:
    """Each leaf that some of the contexts reach, with those contexts."""
    pending = [(tree.root, {**contexts, PDF_CLASS: frozenset({pdf_class})})]
    while pending:
        branch, allowed = pending.pop()
        if isinstance(branch, int):
            yield branch, allowed
        elif branch is not None:
            values = allowed[branch.key]
            if isinstance(branch, _Split):
                yes = values & branch.yes_values
                ways = [(branch.yes, yes), (branch.no, values - yes)]
            else:
                listed = [value for value in values if 0 <= value < len(branch.branches)]
                ways = [(branch.branches[value], frozenset({value})) for value in listed]
            pending += [(to, {**allowed, branch.key: some}) for to, some in ways if some]


def _read_branch(reader: Reader, width: int, depth: int) -> Branch:
    if depth > MAX_DEPTH:
        raise reader.error(f"the tree is more than {MAX_DEPTH} deep")
    kind = reader.token()
    if kind in ("NULL", "CE"):
        return reader.count("a pdf") if kind == "CE" else None
    if kind not in ("SE", "TE"):
        raise reader.error(f"expected a node of a tree, found {quoted(kind)}")
    key = reader.int()
    if not PDF_CLASS <= key < width:
        raise reader.error(f"the tree asks about phone {key} of a window of {width}")
    if kind == "SE":
        values = frozenset(reader.int_vector().tolist())
        reader.expect("{")
        yes, no = _read_branch(reader, width, depth + 1), _read_branch(reader, width, depth + 1)
        reader.expect("}")
        return _Split(key, values, yes, no)
    # The size is the one unsigned integer in Kaldi's model files.
    size = int.from_bytes(reader.bytes(5)[1:], "little") if reader.binary else reader.int()
    reader.expect("(")
    branches = [_read_branch(reader, width, depth + 1) for _ in range(size)]
    reader.expect(")")
    return _TableSplit(key, branches)


def _write_branch(writer: Writer, branch: Branch) -> None:
    if branch is None:
        writer.token("NULL")
    elif isinstance(branch, int):
        writer.token("CE")
        writer.int(branch)
    elif isinstance(branch, _Split):
        writer.token("SE")
        writer.int(branch.key)
        writer.int_vector(sorted(branch.yes_values))
        writer.token("{")
        _write_branch(writer, branch.yes)
        _write_branch(writer, branch.no)
        writer.token("}")
        writer.newline()
    else:
        writer.token("TE")
        writer.int(branch.key)
        if writer.binary:
            writer.bytes(_UNSIGNED_MARK + len(branch.branches).to_bytes(4, "little"))
        else:
            writer.int(len(branch.branches))
        writer.token("(")
        for each in branch.branches:
            _write_branch(writer, each)
        writer.token(")")
        writer.newline()
