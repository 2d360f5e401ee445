#!/usr/bin/env bash
# Times whole nnetkit commands beside Kaldi and ONNX Runtime, and prints a table with a chart.
# It installs the peers itself. Set KALDI_BIN to use a Kaldi that you have. `--help` lists the jobs.
# With --gpu first, it tests the GPU back end and times it beside PyTorch; see docs/gpu.md.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
. "$here/../common/environment.sh"

if [ "${1:-}" = --gpu ]; then
  shift
  install_nnetkit gpu,test
  # PyTorch pins its own CUDA libraries, so it gets an environment of its own.
  if [ -z "${TORCH_PYTHON:-}" ]; then
    TORCH_PYTHON=$here/exp/torch/bin/python
    if ! "$TORCH_PYTHON" -c 'import torch' 2>/dev/null; then
      python -m venv "$here/exp/torch"
      "$TORCH_PYTHON" -m pip install --quiet numpy torch
    fi
  fi
  exec python "$here/gpu.py" --torch-python "$TORCH_PYTHON" "$@"
fi

install_nnetkit benchmark

if [ -z "${KALDI_BIN:-}" ]; then
  export KALDI_BIN=$here/exp/kaldi/bin
  if [ ! -x "$KALDI_BIN/nnet3-compute" ]; then
    if ! command -v micromamba >/dev/null; then
      echo "ERROR (benchmark) Kaldi is needed: set KALDI_BIN, or install micromamba" >&2
      exit 1
    fi
    micromamba create -q -y -p "$here/exp/kaldi" -c conda-forge 'kaldi=5.5.1172=cpu*'
  fi
fi

exec python "$here/benchmark.py" "$@"
