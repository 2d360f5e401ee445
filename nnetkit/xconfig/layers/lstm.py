"""LSTMs with peepholes, built from one component for each operation."""

from __future__ import annotations

from nnetkit.xconfig.components import product, same_dim
from nnetkit.xconfig.layer import Layer, family
from nnetkit.xconfig.layers.recurrence import (
    DECAY_OPTIONS,
    GATE_OPTIONS,
    PROJECTION_OPTIONS,
    Cell,
    dropout_options,
)
from nnetkit.xconfig.signals import Signal, append, total

_OPTIONS = {**GATE_OPTIONS, **DECAY_OPTIONS}
_PROJECTED_OPTIONS = {**_OPTIONS, **PROJECTION_OPTIONS, **dropout_options(per_frame=False)}


def _declare(layer: Layer, cell: Cell) -> None:
    weights = cell.affine(layer.input.dim + cell.state_dim, cell.dim)
    for gate in "ifo":
        layer.declare(f"W_{gate}.xr", weights)
        layer.declare(f"w_{gate}.c", cell.diagonal(cell.l2))
    layer.declare("W_c.xr", weights)
    for name in "ifogh":
        layer.declare(name, cell.nonlinearity("Tanh" if name in "gh" else "Sigmoid", cell.dim))
    if cell.dropout_proportion:
        layer.declare("dropout", cell.dropout(cell.dim))
    for name in ("c1", "c2", "m"):
        layer.declare(name, product(cell.dim))
    layer.declare("c", cell.truncation(cell.dim))


def _cell_output(layer: Layer, cell: Cell) -> Signal:
    """The cell's output, before any projection."""
    c = layer.node(
        "c_t", "c", total(layer.signal("c1_t", cell.dim), layer.signal("c2_t", cell.dim))
    )
    old_c = cell.previous(c)
    gate_input = append(layer.input, cell.previous_node("r_t", cell.state_dim))

    def gate(name: str, cell_state: Signal) -> Signal:
        direct = layer.node(f"{name}1_t", f"W_{name}.xr", gate_input)
        peephole = layer.node(f"{name}2_t", f"w_{name}.c", cell_state)
        return cell.gate(name, total(direct, peephole), f"{name}_t_predrop")

    input_gate, forget_gate, output_gate = gate("i", old_c), gate("f", old_c), gate("o", c)
    tanh_c = layer.node("h_t", "h", c)
    candidate = layer.node("g_t", "g", layer.node("g1_t", "W_c.xr", gate_input))
    layer.node("c1_t", "c1", append(forget_gate, old_c))
    layer.node("c2_t", "c2", append(input_gate, candidate))
    return layer.node("m_t", "m", append(output_gate, tanh_c))


def _lstm(layer: Layer) -> Signal:
    cell = Cell(layer)
    _declare(layer, cell)
    output = state = _cell_output(layer, cell)
    if cell.is_projected:
        layer.declare("W_rp.m", cell.affine(cell.dim, cell.output_dim))
    layer.declare("r", cell.truncation(cell.state_dim))
    if cell.is_projected:
        output = layer.node("rp_t", "W_rp.m", output)
        state = layer.columns("r_t_preclip", output, 0, cell.state_dim)
    layer.node("r_t", "r", state)
    if "batchnorm" in layer.steps:
        return layer.add("rp_t_batchnorm", same_dim("BatchNorm", output.dim), output)
    return output


TYPES = {
    **family("lstm", _lstm, _OPTIONS),
    **family("lstmp lstmp-batchnorm", _lstm, _PROJECTED_OPTIONS),
}
