"""Rules that tie a computation to its request."""

from __future__ import annotations

from nnetkit.base.errors import NnetkitError, quoted
from nnetkit.computation.commands import TRANSFERS, CommandType
from nnetkit.computation.packed import PackedComputation
from nnetkit.computation.request import ComputationRequest
from nnetkit.nnet.network import Nnet, NodeKind

_Transfer = tuple[bool, CommandType, int]  # whether it is a derivative, its direction, its node


def _requested(nnet: Nnet, request: ComputationRequest) -> dict[_Transfer, int]:
    rows: dict[_Transfer, int] = {}
    for specs, kind, (value, deriv) in (
        (request.inputs, NodeKind.INPUT, TRANSFERS),
        (request.outputs, NodeKind.OUTPUT, TRANSFERS[::-1]),
    ):
        for spec in specs:
            node = nnet.node_index(spec.name)
            if nnet.nodes[node].kind is not kind or (False, value, node) in rows:
                raise NnetkitError(
                    f"the request's {kind.value} {quoted(spec.name)} is repeated, or is no "
                    f"{kind.value} of the model"
                )
            rows[False, value, node] = spec.indexes.size
            if spec.has_deriv:
                rows[True, deriv, node] = spec.indexes.size
    return rows


def check_transfers(nnet: Nnet, packed: PackedComputation, request: ComputationRequest) -> None:
    def name(transfer: _Transfer) -> str:
        is_deriv, _, node = transfer
        return ("the derivative at " if is_deriv else "") + quoted(nnet.nodes[node].name)

    markers = packed.find(CommandType.NO_OPERATION_MARKER)
    if markers.size != 1:
        raise NnetkitError(f"{markers.size} markers end the forward pass; there must be one")
    if not request.outputs:
        raise NnetkitError("the request asks for no output")
    if request.need_model_derivative != packed.need_model_derivative:
        raise NnetkitError("the request and the computation disagree on the model's derivative")
    wanted = _requested(nnet, request)
    for position, command in packed.at(packed.find(*TRANSFERS)):
        transfer = (bool(position > markers[0]), command.type, command.arg2)
        rows = packed.submatrices[command.arg1, 2]
        if (asked := wanted.pop(transfer, 0)) != rows:
            raise NnetkitError(
                f"command c{position} passes {rows} rows of {name(transfer)}, but the request has "
                f"{asked} there"
            )
    if wanted:
        raise NnetkitError(f"no command passes {name(next(iter(wanted)))}, which the request has")
