"""Rules for a loop, which is sound if the plain computation that it unrolls to is."""

from __future__ import annotations

from collections.abc import Callable

from nnetkit.base.errors import NnetkitError, located
from nnetkit.computation.commands import TRANSFERS, Command, CommandType
from nnetkit.computation.computation import NnetComputation
from nnetkit.computation.loop import Loop, loop_of, states_by_segment, unrolled
from nnetkit.computation.request import ComputationRequest
from nnetkit.nnet.network import Nnet


def check_loop(
    nnet: Nnet,
    computation: NnetComputation,
    request: ComputationRequest | None,
    check_plain: Callable[[NnetComputation], None],
) -> None:
    loop = loop_of(computation)
    once = unrolled(computation, loop, 0)
    label = computation.commands[-1].arg1
    once.commands.insert(label, computation.commands[label]._replace(type=CommandType.NO_OPERATION))
    check_plain(once)  # with the label's place kept, a fault has the listing's number
    states = states_by_segment(nnet, computation, loop)[loop.start]
    if set(states) != loop.edges.keys():
        odd = min(loop.edges.keys() ^ set(states))
        raise NnetkitError(f"m{odd} must have a back edge just if it is alive at the label")
    with located("when the loop repeats"):
        check_plain(unrolled(computation, loop, _longest_chain(loop) + 1))
    if request is not None:
        _check_transfers(nnet, computation, loop, request)


def _longest_chain(loop: Loop) -> int:
    """The most turns of the loop for which one value is handed from matrix to matrix."""
    lengths: dict[int, int] = {}
    for receiver, donor in reversed(loop.edges.items()):
        lengths[receiver] = lengths.get(donor, 0) + 1
    return max(lengths.values(), default=0)


def _check_transfers(
    nnet: Nnet, computation: NnetComputation, loop: Loop, request: ComputationRequest
) -> None:
    """The first segment serves the request. Later ones pass the same nodes, all alike."""

    def rows_passed(segment: list[Command]) -> dict[tuple[CommandType, str], int]:
        return {
            (kind, nnet.nodes[node].name): computation.submatrices[submatrix].rows
            for kind, submatrix, node, *_ in segment
            if kind in TRANSFERS
        }

    passed = list(map(rows_passed, loop.segments))
    sides = zip(TRANSFERS, (request.inputs, request.outputs))
    asked = {(kind, spec.name): spec.indexes.size for kind, specs in sides for spec in specs}
    if request.needs_derivatives or not request.outputs or passed[0] != asked or not loop.start:
        raise NnetkitError("the first segment of the loop does not serve the request")
    for number, own in enumerate(passed):
        outputs_differ = any(
            own.get(key) != asked[key] for key in asked if key[0] is CommandType.PROVIDE_OUTPUT
        )
        if own.keys() != asked.keys() or outputs_differ or (number and own != passed[1]):
            raise NnetkitError(f"segment {number} of the loop passes other rows than the rest")
