"""The GRUs of gru.py, with one component for all that follows the gates."""

from __future__ import annotations

from nnetkit.xconfig.layer import Layer, family
from nnetkit.xconfig.layers.gru import NORMALIZED_OPTIONS, PROJECTED_OPTIONS, GruCell
from nnetkit.xconfig.layers.recurrence import GATE_OPTIONS
from nnetkit.xconfig.options import component_options
from nnetkit.xconfig.parts import part, product
from nnetkit.xconfig.signals import Signal, append

_BODY_OPTIONS = {"gru-nonlinearity-options": component_options("max-change=0.75")}


def _memory(layer: Layer, cell: GruCell) -> Signal:
    """The cell's output, before any projection."""
    weights = "W_{}.xs" if cell.is_projected else "W_{}.xh"
    cell.declare_gate_weights(weights)
    layer.declare("W_hpart.x", cell.affine(layer.input.dim, cell.dim))
    cell.declare_sigmoids()
    cell.declare_dropouts()
    update, other = cell.run_gates(weights, "{}_t_predrop")
    fresh = layer.node("hpart_t", "W_hpart.x", layer.input)
    old = cell.previous_node("c_t", cell.dim)
    kind, sizes = "GruNonlinearity", f"cell-dim={cell.dim}"
    if cell.has_output_gate:
        kind, seen = "OutputGruNonlinearity", append(update, fresh, old)
    elif cell.is_projected:
        sizes += f" recurrent-dim={cell.state_dim}"
        seen = append(update, other, fresh, old, cell.old_state)
    else:
        seen = append(update, other, fresh, cell.old_state)
    given = layer.options["gru-nonlinearity-options"]
    layer.declare("gru_nonlin", part(kind, 2 * cell.dim, sizes, given))
    both = layer.node("gru_nonlin_t", "gru_nonlin", seen)
    memory = layer.columns("c_t" if cell.is_projected else "y_t", both, cell.dim, cell.dim)
    if cell.has_output_gate:
        return layer.add("cdoto", product(cell.dim), append(memory, other))
    return memory


def _project(layer: Layer, cell: GruCell, memory: Signal) -> Signal:
    weights = "W_y.cdoto" if cell.has_output_gate else "W_y.c"
    layer.declare(weights, cell.affine(cell.dim, cell.output_dim))
    if not cell.is_normalized:
        output = layer.node("y_t", weights, memory)
        cell.declare_truncation()
        name = "s_t_preclip" if cell.has_output_gate else "s_t_pre"
        layer.node("s_t", "s_r", layer.columns(name, output, 0, cell.state_dim))
        return output
    projected = layer.node("y_t_tmp", weights, memory)
    layer.declare("renorm", cell.renorm())
    cell.declare_truncation()
    state = layer.columns("s_t_pre", projected, 0, cell.state_dim)
    layer.node("s_t", "s_r", layer.node("s_t_renorm", "renorm", state))
    layer.declare("batchnorm", cell.batchnorm())
    return layer.node("y_t", "batchnorm", projected)


def _fast_gru(layer: Layer) -> Signal:
    cell = GruCell(layer)
    memory = _memory(layer, cell)
    if cell.is_projected:
        return _project(layer, cell, memory)
    cell.declare_truncation()
    layer.node("s_t", "s_r", memory)
    return memory


TYPES = {
    **family("fast-gru", _fast_gru, GATE_OPTIONS | _BODY_OPTIONS),
    **family("fast-pgru fast-opgru", _fast_gru, PROJECTED_OPTIONS | _BODY_OPTIONS),
    **family("fast-norm-pgru fast-norm-opgru", _fast_gru, NORMALIZED_OPTIONS | _BODY_OPTIONS),
}
