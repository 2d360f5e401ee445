"""LSTMs with one map for all the gates and one component for the rest of the cell."""

from __future__ import annotations

from nnetkit.xconfig.components import boolean, bottleneck, component, same_dim, with_dims
from nnetkit.xconfig.layer import Layer, family
from nnetkit.xconfig.layers.recurrence import CELL_OPTIONS, DECAY_OPTIONS, PROJECTION_OPTIONS, Cell
from nnetkit.xconfig.options import SIZE, component_options, number, proportion
from nnetkit.xconfig.signals import Signal, append, scale

_OPTIONS = {
    **CELL_OPTIONS,
    **DECAY_OPTIONS,
    "lstm-nonlinearity-options": component_options("max-change=0.75"),
    "ng-affine-options": component_options("max-change=1.5"),
}
_PROJECTED_OPTIONS = {**_OPTIONS, **PROJECTION_OPTIONS, "dropout-proportion": proportion(-1.0)}
_BOTTLENECK_OPTIONS = {
    **_OPTIONS,
    "bottleneck-dim": SIZE,
    "orthonormal-constraint": number(1.0),
    "self-scale": number(1.0),
}
_GATES = 4  # the three gates and the candidate


def _declare_cell(layer: Layer, cell: Cell, truncation: str, *options: str) -> None:
    given = layer.options["lstm-nonlinearity-options"]
    body = component(
        "LstmNonlinearity", 2 * cell.dim, f"cell-dim={cell.dim}", *options, given, cell.l2
    )
    layer.declare("lstm_nonlin", body)
    layer.declare(truncation, cell.truncation(cell.dim + cell.state_dim))


def _run_cell(layer: Layer, cell: Cell, gates: Signal, *mask: Signal) -> Signal:
    """The new cell state and the output, side by side."""
    old_c = cell.previous_node("c_trunc", cell.dim)
    return layer.node("lstm_nonlin", "lstm_nonlin", append(gates, old_c, *mask))


def _add_state_nodes(layer: Layer, cell: Cell, state_name: str, c_and_state: Signal) -> None:
    """Make the nodes that the next step reads."""
    both = layer.node(f"c{state_name}_trunc", f"c{state_name}_trunc", c_and_state)
    layer.columns("c_trunc", both, 0, cell.dim)
    layer.columns(f"{state_name}_trunc", both, cell.dim, cell.state_dim)


def _unprojected_output(layer: Layer, cell: Cell, gates: Signal) -> Signal:
    both = _run_cell(layer, cell, gates)
    output = layer.columns("m", both, cell.dim, cell.dim)
    _add_state_nodes(layer, cell, "m", both)
    return output


def _with_batchnorm(layer: Layer, name: str, output: Signal) -> Signal:
    if "batchnorm" in layer.steps:
        return layer.add(name, same_dim("BatchNorm", output.dim), output)
    return output


def _fast_lstm(layer: Layer) -> Signal:
    cell = Cell(layer)
    gate_input = append(layer.input, cell.previous_node("m_trunc", cell.dim))
    layer.declare("W_all", cell.affine(gate_input.dim, _GATES * cell.dim))
    _declare_cell(layer, cell, "cm_trunc")
    output = _unprojected_output(layer, cell, layer.node("W_all", "W_all", gate_input))
    return _with_batchnorm(layer, "m_batchnorm", output)


def _lstmb(layer: Layer) -> Signal:
    """The map to the gates goes through a bottleneck."""
    cell, options = Cell(layer), layer.options
    state = scale(options["self-scale"], layer.signal("m_trunc", cell.dim))
    x = append(layer.input, cell.previous(state))
    bottleneck_dim, wide, given = (
        options["bottleneck-dim"],
        _GATES * cell.dim,
        options["ng-affine-options"],
    )
    factors = {
        "W_all_a": bottleneck(x.dim, bottleneck_dim, options["orthonormal-constraint"], given),
        "W_all_b": with_dims("Linear", bottleneck_dim, wide, given, cell.l2),
        "W_all_b_so": same_dim("ScaleAndOffset", wide, "max-change=0.75"),
    }
    for name, factor in factors.items():
        layer.declare(name, factor)
    _declare_cell(layer, cell, "cm_trunc")
    layer.declare("m_batchnorm", same_dim("BatchNorm", cell.dim))
    for name in factors:
        x = layer.node(name, name, x)
    return layer.node("m_batchnorm", "m_batchnorm", _unprojected_output(layer, cell, x))


def _fast_lstmp(layer: Layer) -> Signal:
    cell = Cell(layer)
    gate_input = append(layer.input, cell.previous_node("r_trunc", cell.state_dim))
    layer.declare("W_all", cell.affine(gate_input.dim, _GATES * cell.dim))
    _declare_cell(layer, cell, "cr_trunc", boolean("use-dropout", cell.dropout_proportion))
    if cell.dropout_proportion:
        layer.declare(
            "dropout_mask", component("DropoutMask", 3, "output-dim=3", cell.dropout_proportion)
        )
    layer.declare("W_rp", cell.affine(cell.dim, cell.output_dim))
    gates, mask = layer.node("W_all", "W_all", gate_input), []
    if cell.dropout_proportion:  # the mask reads nothing, so it may name itself as its input
        mask = [layer.node("dropout_mask", "dropout_mask", layer.signal("dropout_mask", 3))]
    both = _run_cell(layer, cell, gates, *mask)
    c = layer.columns("c", both, 0, cell.dim)
    output = layer.node("rp", "W_rp", layer.columns("m", both, cell.dim, cell.dim))
    _add_state_nodes(layer, cell, "r", append(c, layer.columns("r", output, 0, cell.state_dim)))
    return _with_batchnorm(layer, "rp_batchnorm", output)


TYPES = {
    **family("fast-lstm fast-lstm-batchnorm", _fast_lstm, _OPTIONS),
    **family("fast-lstmp fast-lstmp-batchnorm", _fast_lstmp, _PROJECTED_OPTIONS),
    **family("lstmb", _lstmb, _BOTTLENECK_OPTIONS),
}
