"""onnx_peer.py MODEL FEATURES OUT: ONNX Runtime on one thread, with full optimization."""

from __future__ import annotations

import sys

import onnxruntime

import nnetkit


def main(model: str, features: str, out: str) -> None:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    with nnetkit.TableWriter(out) as writer:
        for key, frames in nnetkit.TableReader(features):
            writer.write(key, session.run(None, {"input": frames})[0])


if __name__ == "__main__":
    main(*sys.argv[1:])
