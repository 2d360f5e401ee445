"""openvino_peer.py MODEL FEATURES OUT: OpenVINO on one thread, in float32."""

from __future__ import annotations

import importlib
import sys

import nnetkit

# Left to itself, OpenVINO computes in bf16 where the CPU can.
_SETTINGS = {"INFERENCE_NUM_THREADS": 1, "NUM_STREAMS": 1, "INFERENCE_PRECISION_HINT": "f32"}


def main(model: str, features: str, out: str) -> None:
    # Importing OpenVINO's converter takes time and sends usage statistics, so it is kept out.
    sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
    core = importlib.import_module("openvino").Core()
    request = core.compile_model(model, "CPU", _SETTINGS).create_infer_request()
    with nnetkit.TableWriter(out) as writer:
        for key, frames in nnetkit.TableReader(features):
            writer.write(key, request.infer([frames], share_inputs=True, share_outputs=True)[0])


if __name__ == "__main__":
    main(*sys.argv[1:])
