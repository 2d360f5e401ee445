"""Turns a framed graph into an ONNX model, with its states and metadata."""

from __future__ import annotations

import base64
from typing import Any

from nnetkit import __version__
from nnetkit.base.errors import NnetkitError
from nnetkit.base.extras import import_extra
from nnetkit.export.framing import Framed
from nnetkit.export.graph import FLOAT, Body, Shapes
from nnetkit.export.rnn_state import RnnState, consumed
from nnetkit.nnet.network import Nnet

OPSET, IR_VERSION = 17, 8
_MAX_BYTES = 2**31 - 2**24


def _live_states(framed: Framed) -> list[RnnState]:
    """A state is read if the output needs it, or the source of another that is read does."""
    records = [
        RnnState(
            state_array=each.state,
            back_edge_source_array=each.source,
            size=each.rows * each.cols,
            num_dims=2,
            discardable=each.discardable,
        )
        for each in framed.carried
    ]
    roots: list[str] = []
    while True:
        used = framed.graph.needed_for(["output", *roots])[1]
        sources = [each.source for each in framed.carried if each.state in used]
        if sources == roots:
            return consumed(records, used)
        roots = sources


def _graph_proto(onnx: Any, name: str, body: Body, constants: list[Any]) -> Any:
    def attribute(value: Any) -> Any:
        return _graph_proto(onnx, "step", value, []) if isinstance(value, Body) else value

    def typed(shapes: Shapes) -> list[Any]:
        return [onnx.helper.make_tensor_value_info(n, FLOAT, shape) for n, shape in shapes.items()]

    nodes = [
        onnx.helper.make_node(kind, inputs, outputs, **{k: attribute(v) for k, v in more.items()})
        for kind, inputs, outputs, more in body.operators
    ]
    return onnx.helper.make_graph(nodes, name, typed(body.inputs), typed(body.outputs), constants)


def onnx_model(nnet: Nnet, framed: Framed, step: int) -> Any:
    onnx, states = import_extra("onnx", "export"), _live_states(framed)
    shapes = {each.state: [each.rows, each.cols] for each in framed.carried}
    roots = ["output", *(each.back_edge_source_array for each in states)]
    operators, used = framed.graph.needed_for(roots)

    def dim(name: str) -> int:
        return nnet.node_dim(nnet.node_index(name))

    inputs: Shapes = {"input": ["T", dim("input")]}
    outputs: Shapes = {"output": ["output_frames", dim("output")]}
    if "ivector" in used:
        inputs["ivector"] = [1, dim("ivector")]
    if framed.end_input:
        inputs["padding_frames"] = [1, 1]
    for state in states:
        inputs[state.state_array] = shapes[state.state_array]
        outputs[state.back_edge_source_array] = shapes[state.state_array]
    arrays = {name: values for name, values in framed.graph.constants.items() if name in used}
    if sum(values.nbytes for values in arrays.values()) > _MAX_BYTES:
        raise NnetkitError("cannot export: the weights exceed the 2 GB of one ONNX file")
    constants = [onnx.numpy_helper.from_array(values, name) for name, values in arrays.items()]
    model = onnx.helper.make_model(
        _graph_proto(onnx, "nnetkit", Body(operators, inputs, outputs), constants),
        opset_imports=[onnx.helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="nnetkit",
        producer_version=__version__,
    )
    version = 2 if framed.end_input else 1  # the lowest whose programs can drive the graph
    metadata = {"nnetkit_format": str(version), "frame_subsampling_factor": str(step)}
    if states:
        records = b"".join(state.encode_length_delimited() for state in states)
        metadata |= {"rnn_states": base64.b64encode(records).decode()}
        metadata |= {"lookahead": str(framed.lookahead)}
    onnx.helper.set_model_props(model, metadata)
    onnx.checker.check_model(model)
    return model
