"""The GRUs of gru.py, with one component for all that follows the gates."""

from __future__ import annotations

from nnetkit.xconfig.components import component, product
from nnetkit.xconfig.layer import Layer, family
from nnetkit.xconfig.layers.gru import NORMALIZED_OPTIONS, PROJECTED_OPTIONS, GruCell
from nnetkit.xconfig.layers.recurrence import GATE_OPTIONS
from nnetkit.xconfig.options import component_options
from nnetkit.xconfig.signals import Signal, append

_BODY_OPTIONS = {"gru-nonlinearity-options": component_options("max-change=0.75")}


def _cell_output(layer: Layer, cell: GruCell) -> Signal:
    """The cell's output, before any projection."""
    weights = "W_{}.xs" if cell.is_projected else "W_{}.xh"
    cell.declare_gate_weights(weights)
    layer.declare("W_hpart.x", cell.affine(layer.input.dim, cell.dim))
    cell.declare_sigmoids()
    cell.declare_dropouts()
    update, second_gate = cell.run_gates(weights, "{}_t_predrop")
    from_input = layer.node("hpart_t", "W_hpart.x", layer.input)
    previous_c = cell.previous_node("c_t", cell.dim)
    kind, sizes = "GruNonlinearity", f"cell-dim={cell.dim}"
    if cell.has_output_gate:
        kind, nonlinearity_input = "OutputGruNonlinearity", append(update, from_input, previous_c)
    elif cell.is_projected:
        sizes += f" recurrent-dim={cell.state_dim}"
        nonlinearity_input = append(update, second_gate, from_input, previous_c, cell.old_state)
    else:
        nonlinearity_input = append(update, second_gate, from_input, cell.old_state)
    given = layer.options["gru-nonlinearity-options"]
    layer.declare("gru_nonlin", component(kind, 2 * cell.dim, sizes, given))
    both = layer.node("gru_nonlin_t", "gru_nonlin", nonlinearity_input)
    cell_output = layer.columns("c_t" if cell.is_projected else "y_t", both, cell.dim, cell.dim)
    if cell.has_output_gate:
        return layer.add("cdoto", product(cell.dim), append(cell_output, second_gate))
    return cell_output


def _project(layer: Layer, cell: GruCell, cell_output: Signal) -> Signal:
    weights = "W_y.cdoto" if cell.has_output_gate else "W_y.c"
    layer.declare(weights, cell.affine(cell.dim, cell.output_dim))
    if not cell.is_normalized:
        output = layer.node("y_t", weights, cell_output)
        cell.declare_truncation()
        name = "s_t_preclip" if cell.has_output_gate else "s_t_pre"
        layer.node("s_t", "s_r", layer.columns(name, output, 0, cell.state_dim))
        return output
    projected = layer.node("y_t_tmp", weights, cell_output)
    layer.declare("renorm", cell.renorm())
    cell.declare_truncation()
    state = layer.columns("s_t_pre", projected, 0, cell.state_dim)
    layer.node("s_t", "s_r", layer.node("s_t_renorm", "renorm", state))
    layer.declare("batchnorm", cell.batchnorm())
    return layer.node("y_t", "batchnorm", projected)


def _fast_gru(layer: Layer) -> Signal:
    cell = GruCell(layer)
    cell_output = _cell_output(layer, cell)
    if cell.is_projected:
        return _project(layer, cell, cell_output)
    cell.declare_truncation()
    layer.node("s_t", "s_r", cell_output)
    return cell_output


TYPES = {
    **family("fast-gru", _fast_gru, GATE_OPTIONS | _BODY_OPTIONS),
    **family("fast-pgru fast-opgru", _fast_gru, PROJECTED_OPTIONS | _BODY_OPTIONS),
    **family("fast-norm-pgru fast-norm-opgru", _fast_gru, NORMALIZED_OPTIONS | _BODY_OPTIONS),
}
