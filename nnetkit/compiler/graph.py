"""Walks over the graph of nodes: their order, and the indexes that each must compute."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence

from nnetkit.base import indexes as ix
from nnetkit.base.indexes import Indexes

Reads = Callable[[int, Indexes], Iterable[tuple[int, Indexes]]]


def ordered_groups(sources: Sequence[Sequence[int]], roots: Iterable[int]) -> list[list[int]]:
    """The strongly connected groups that the roots depend on, each after those that it reads.

    This is Tarjan's algorithm with an explicit stack, since networks are deeper than Python's.
    """
    open_nodes: list[int] = []  # visited, but in no group yet
    lowest: dict[int, int] = {}  # the lowest position in `open_nodes` that a node leads to
    placed = len(sources)  # the value of `lowest` for a node in a group: above every position
    groups = []
    for root in roots:
        if root in lowest:
            continue
        lowest[root] = 0
        open_nodes.append(root)
        path = [(root, 0, iter(sources[root]))]
        while path:
            node, position, unvisited = path[-1]
            source = next((each for each in unvisited if each not in lowest), None)
            if source is not None:
                lowest[source] = len(open_nodes)
                path.append((source, len(open_nodes), iter(sources[source])))
                open_nodes.append(source)
                continue
            path.pop()
            lowest[node] = min([position, *(lowest[each] for each in sources[node])])
            if lowest[node] == position:  # nothing opened after it leads to before it
                groups.append(sorted(open_nodes[position:]))
                lowest.update(dict.fromkeys(open_nodes[position:], placed))
                del open_nodes[position:]
    return groups


def needed_indexes(
    groups: Sequence[Sequence[int]],
    wanted: Mapping[int, Indexes],
    done: Mapping[int, Indexes],
    reads: Reads,
) -> dict[int, Indexes]:
    """The indexes of each node that those in `wanted` depend on, but for those that are `done`.

    `groups` are the `ordered_groups`. `reads(node, indexes)` gives the nodes that these indexes
    are computed from, each with its own indexes. Within a recurrence this repeats until nothing
    is new.
    """
    pending = {node: [indexes] for node, indexes in wanted.items()}
    found: dict[int, Indexes] = {}
    new = ix.EMPTY
    for group in reversed(groups):
        while not pending.keys().isdisjoint(group):
            for node in reversed(group):
                if node not in pending:
                    continue
                asked = pending.pop(node)
                if len(asked) > 1 or asked[0] is not new:  # most nodes pass on the set they got
                    new = ix.union(asked)
                for known in (done, found):
                    if node in known:
                        new = new[~ix.contains(known[node], new)]
                if new.size:
                    found[node] = ix.union([found[node], new]) if node in found else new
                    for source, indexes in reads(node, new):
                        pending.setdefault(source, []).append(indexes)
    return found
