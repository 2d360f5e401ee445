#!/usr/bin/env bash
# Times whole nnetkit commands beside Kaldi and ONNX Runtime, and prints a table with a chart.
# It installs the peers itself. Set KALDI_BIN to use a Kaldi that you have. `--help` lists the jobs.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
. "$here/../common/environment.sh"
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
