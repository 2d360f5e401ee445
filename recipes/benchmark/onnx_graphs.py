"""The TDNN-F in each form that might be ONNX Runtime's fastest."""

from __future__ import annotations

import numpy as np
import timing
import workload

from nnetkit.export.framing import Framed
from nnetkit.export.graph import OnnxGraph
from nnetkit.export.onnx_model import onnx_model
from nnetkit.export.timeline import NodeKey, Read, Timeline
from nnetkit.nnet.descriptors import NodeRef, walk
from nnetkit.nnet.loading import load_model
from nnetkit.nnet.network import Nnet, NodeKind

STEP = 3


def _as_convolutions(nnet: Nnet) -> OnnxGraph:
    """Frames are the height of a 2-D image, which lets ONNX Runtime use its blocked layout."""
    g, timeline, images = OnnxGraph(), Timeline(nnet, STEP, (0, 0), False), {}

    def cropped(reader: NodeKey, reads: list[Read], strided: bool = True) -> str:
        own, other = timeline.grids[reader], timeline.grids[reads[0].key]
        start = (own.first + reads[0].low - other.first) // other.step
        end = (own.last + reads[-1].low - other.last) // other.step
        step = own.step // other.step if strided else 1
        if (start, end, step) == (0, 0, 1):
            return images[reads[0].key]
        return g("Slice", images[reads[0].key], [start], [end or 2**62], [2], [step])

    def convolved(key: NodeKey, reads: list[Read], weights: np.ndarray, bias: np.ndarray) -> str:
        step = timeline.grids[reads[0].key].step
        kernel = weights.reshape(len(weights), len(reads), -1, 1).transpose(0, 2, 1, 3)
        gap = (reads[-1].low - reads[0].low) // max(len(reads) - 1, 1) // step
        shape = {"strides": [timeline.grids[key].step // step, 1], "dilations": [gap or 1, 1]}
        return g("Conv", cropped(key, reads, False), kernel, *[bias] * bool(bias.size), **shape)

    for (key,) in timeline.groups:
        node, reads, grid = nnet.nodes[key[0]], timeline.reads[key], timeline.grids[key]
        if node.kind is NodeKind.INPUT:
            last = g("Sub", g.height("input"), 1)
            end = g("Add", g("Sub", last, g("Mod", last, STEP)), grid.last + 1)
            padded = g("Gather", "input", g("Clip", g("Range", grid.first, end, 1), 0, last))
            images[key] = g("Unsqueeze", g("Transpose", padded), [0, 3])
        elif len(node.descriptor) == 1:
            scales = [part.scale for part in walk(node.descriptor) if isinstance(part, NodeRef)]
            terms = [g.scaled(cropped(key, [read]), scale) for read, scale in zip(reads, scales)]
            images[key] = g.fold("Add", terms)
        elif node.kind is NodeKind.COMPONENT:
            component, x = nnet.component_at(key[0]), images.get(reads[0].key)
            if hasattr(component, "weights"):
                reads = reads if x else timeline.reads[reads[0].key]  # an Append
                bias = getattr(component, "bias", np.zeros(0))
                images[key] = convolved(key, reads, component.weights, bias)
            elif component.type_name == "BatchNormComponent":
                scale, offset = component.test_scale, component.test_offset
                moments = np.zeros_like(scale), np.ones_like(scale)
                images[key] = g("BatchNormalization", x, scale, offset, *moments, epsilon=0.0)
            else:
                images[key] = x if component.type_name == "NoOpComponent" else g("Relu", x)
    g("Transpose", g("Squeeze", images[timeline.output], [0, 3]), named="output")
    return g


def exported() -> str:
    command = f"nnet-export --frame-subsampling-factor={STEP} {workload.model('tdnnf')} tdnnf.onnx"
    return workload.once("tdnnf.onnx", lambda: timing.run(command))


def convolutional() -> str:
    def make() -> None:
        nnet = load_model(workload.model("tdnnf")).nnet
        nnet.set_test_mode(True)
        with open("conv.onnx", "wb") as file:
            file.write(
                onnx_model(nnet, Framed(_as_convolutions(nnet), []), STEP).SerializeToString()
            )

    return workload.once("conv.onnx", make)


def quantized() -> str:
    """Like ours: weights by channel, activations scaled at run time, the first layer in float."""

    def make() -> None:
        import onnx
        from onnxruntime.quantization import quantize_dynamic

        model = onnx.load(exported())
        products = [node for node in model.graph.node if node.op_type == "Gemm"]
        for number, node in enumerate(products):
            node.name = f"product{number}"
        first = ["product0", "product0_MatMul"]
        quantize_dynamic(model, "int8.onnx", ["MatMul"], per_channel=True, nodes_to_exclude=first)

    return workload.once("int8.onnx", make)
