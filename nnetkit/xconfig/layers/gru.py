"""GRUs built from one component for each operation.

A `p` in the name is a projection, `op` replaces the reset gate by an output gate, and `norm`
normalizes the state and the output.
"""

from __future__ import annotations

from nnetkit.xconfig.components import ComponentSpec, product, same_dim
from nnetkit.xconfig.layer import Layer, family
from nnetkit.xconfig.layers.recurrence import (
    GATE_OPTIONS,
    PROJECTION_OPTIONS,
    Cell,
    dropout_options,
)
from nnetkit.xconfig.options import number
from nnetkit.xconfig.signals import Signal, append, total

PROJECTED_OPTIONS = {**GATE_OPTIONS, **PROJECTION_OPTIONS}
NORMALIZED_OPTIONS = {**PROJECTED_OPTIONS, **dropout_options(per_frame=True)}


class GruCell(Cell):
    """`gates` has the sizes of the update gate z, and of the reset gate r or the output gate o."""

    def __init__(self, layer: Layer) -> None:
        super().__init__(layer)
        self.has_output_gate = "opgru" in layer.steps
        self.is_normalized = "norm" in layer.steps
        second_gate = {"o": self.dim} if self.has_output_gate else {"r": self.state_dim}
        self.gates = {"z": self.dim, **second_gate}
        self.old_state = self.previous_node("s_t", self.state_dim)
        self.gate_input = append(layer.input, self.old_state)

    def _dropout_name(self, gate: str) -> str:
        return "dropout" if self.has_output_gate else f"dropout_{gate}"

    def declare_dropouts(self) -> None:
        if self.dropout_proportion:
            sizes = {self._dropout_name(gate): dim for gate, dim in self.gates.items()}
            for name, dim in sizes.items():
                self.layer.declare(name, self.dropout(dim))

    def declare_gate_weights(self, pattern: str) -> None:
        for gate, dim in self.gates.items():
            self.layer.declare(pattern.format(gate), self.affine(self.gate_input.dim, dim))

    def declare_sigmoids(self) -> None:
        for gate, dim in self.gates.items():
            self.layer.declare(gate, self.nonlinearity("Sigmoid", dim))

    def run_gates(self, weights: str, undropped: str) -> list[Signal]:
        """The two arguments are patterns of names, with `{}` for the gate."""
        return [
            self.gate(
                gate,
                self.layer.node(f"{gate}_t_pre", weights.format(gate), self.gate_input),
                undropped.format(gate),
                self._dropout_name(gate),
            )
            for gate in self.gates
        ]

    def declare_truncation(self) -> None:
        self.layer.declare("s_r", self.truncation(self.state_dim))

    def renorm(self) -> ComponentSpec:
        return same_dim("Normalize", self.state_dim, "target-rms=1.0")

    def batchnorm(self) -> ComponentSpec:
        return same_dim("BatchNorm", self.output_dim, "target-rms=1.0")


def _declare(layer: Layer, cell: GruCell) -> None:
    cell.declare_gate_weights("W_z.xs_{}")
    if cell.has_output_gate:
        layer.declare("W_h.UW", cell.affine(layer.input.dim, cell.dim))
        layer.declare("W_h.UW_elementwise", cell.diagonal())
    else:
        layer.declare("W_h.UW", cell.affine(cell.gate_input.dim, cell.dim))
        cell.declare_dropouts()
    cell.declare_sigmoids()
    layer.declare("h", cell.nonlinearity("Tanh", cell.dim))
    if cell.has_output_gate:
        layer.declare("o1", product(cell.dim))
    else:
        layer.declare("h1", product(cell.state_dim))
    layer.declare("y1", product(cell.dim))
    layer.declare("y2", product(cell.dim))
    layer.declare("y", same_dim("NoOp", cell.dim))
    if cell.has_output_gate:
        cell.declare_dropouts()


def _cell_output(layer: Layer, cell: GruCell) -> Signal:
    """The cell's output, before any projection."""
    update, second_gate = cell.run_gates("W_z.xs_{}", "{}_predrop_t")
    previous_c = cell.previous_node("y_t", cell.dim) if cell.is_projected else cell.old_state
    if cell.has_output_gate:
        from_input = layer.node("h_t_pre", "W_h.UW", layer.input)
        candidate_input = total(
            from_input, layer.node("h_t_pre2", "W_h.UW_elementwise", previous_c)
        )
    else:
        reset = layer.node("h1_t", "h1", append(second_gate, cell.old_state))
        candidate_input = layer.node("h_t_pre", "W_h.UW", append(layer.input, reset))
    candidate = layer.node("h_t", "h", candidate_input)
    complement = Signal(f"Sum(Scale(-1.0,{update}), Const(1.0, {cell.dim}))", cell.dim)
    taken = layer.node("y1_t", "y1", append(candidate, complement))
    kept = layer.node("y2_t", "y2", append(previous_c, update))
    mixed = layer.node("y_t", "y", total(taken, kept))
    return layer.node("y_o_t", "o1", append(second_gate, mixed)) if cell.has_output_gate else mixed


def _project(layer: Layer, cell: GruCell, cell_output: Signal) -> Signal:
    layer.declare("W_s.ys", cell.affine(cell.dim, cell.output_dim))
    cell.declare_truncation()
    if not cell.is_normalized:
        output = layer.node("sn_t", "W_s.ys", cell_output)
        layer.node("s_t", "s_r", layer.columns("s_t_preclip", output, 0, cell.state_dim))
        return output
    layer.declare("batchnorm", cell.batchnorm())
    layer.declare("renorm", cell.renorm())
    projected = layer.node("sn_nobatchnorm_t", "W_s.ys", cell_output)
    # The two variants differ only in the order of their nodes and in one name.
    if cell.has_output_gate:
        output = layer.node("sn_t", "batchnorm", projected)
        state = layer.columns("s_t_preclip", projected, 0, cell.state_dim)
    else:
        state = layer.columns("s_t_preclip", projected, 0, cell.state_dim)
        output = layer.node("sn_t", "batchnorm", projected)
    name = "s_t_preclip_renorm" if cell.has_output_gate else "s_renorm_t"
    layer.node("s_t", "s_r", layer.node(name, "renorm", state))
    return output


def _gru(layer: Layer) -> Signal:
    cell = GruCell(layer)
    _declare(layer, cell)
    cell_output = _cell_output(layer, cell)
    if cell.is_projected:
        return _project(layer, cell, cell_output)
    cell.declare_truncation()
    return layer.node("s_t", "s_r", cell_output)


TYPES = {
    **family("gru", _gru, GATE_OPTIONS),
    **family("pgru opgru", _gru, PROJECTED_OPTIONS),
    **family("norm-pgru", _gru, NORMALIZED_OPTIONS),
    **family("norm-opgru", _gru, {**NORMALIZED_OPTIONS, "l2-regularize": number(0.0)}),
}
